name: per_cell
net_arch: [32, 16]
value_units: 64
optimizer: null
optimizer_kwargs: {}
ortho_init: null
log_std_init: null
