name: cnn
filters: [32, 64, 64]
strides: [2, 2, 1]
features: 512
