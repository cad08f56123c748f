name: mlp
net_arch: [64, 64]
activation: tanh
optimizer: null
optimizer_kwargs: {}
ortho_init: null
log_std_init: null
memory: null
memory_steps: 32
