name: cnn
filters: [32, 64, 64]
strides: [2, 2, 1]
features: 512
channels: null
optimizer: null
optimizer_kwargs: {}
ortho_init: null
log_std_init: null
memory: null
memory_steps: 32
