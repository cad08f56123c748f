name: per_cell
net_arch: [32, 16]
value_units: 64
