name: mlagents
net_arch: [128, 128]
activation: silu
visual_encoder: simple
visual_features: 128
channels: last
optimizer: null
optimizer_kwargs: {}
ortho_init: null
log_std_init: null
memory: null
memory_steps: 32
