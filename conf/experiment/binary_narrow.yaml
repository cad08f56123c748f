# @package _global_
# Mazes, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_

env:
  problem: binary

vec:
  n_envs: 1024

wrappers:
  budget_mix:
    change_percentages: [null, 1.0]
  level_features:
    window: 3
    paths: true

algo:
  learning_rate: {start: 3.3e-3, end: 0.0}
  gamma: 0.99
  gae_lambda: 0.36
  ent_coef: 0.069
  batch_size: 2048
