name: rnd
weight: 0.01
game_reward_weight: 1.0
scope: run
parts: []
info: []
cell_size: null
max_places: 500_000
net_arch: [64, 64]
learning_rate: 1.0e-4
batch_size: 256
