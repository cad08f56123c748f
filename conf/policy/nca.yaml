name: nca
filters: [32]
features: 32
inertia: 4.0
