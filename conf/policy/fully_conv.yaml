name: fully_conv
filters: [32, 64, 64, 64, 64, 64, 64]
value_strides: [2, 2]
value_filters: 64
relu_logits: true
optimizer: null
optimizer_kwargs: {}
ortho_init: null
log_std_init: null
