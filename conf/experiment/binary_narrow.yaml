# @package _global_
# Mazes, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [budget_mix, level_features, normalize, render_monitor]

env:
  problem: binary

vec:
  n_envs: 1024

wrappers:
  # On the small budget alone, it grows too sparing to get out of a dead end.
  budget_mix:
    change_percentages: [0.2, 1.0]
  level_features:
    window: 3
    paths: true

algo:
  learning_rate: {start: 3.3e-3, end: 0.0}
  gamma: 0.99
  gae_lambda: 0.36
  ent_coef: 0.069
  batch_size: 2048
