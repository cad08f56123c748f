name: mlp
net_arch: [64, 64]
activation: tanh
