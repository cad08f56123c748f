# @package _global_
# Sokoban puzzles, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [level_features, normalize, render_monitor]

env:
  problem: sokoban
  change_percentage: 1.0

vec:
  n_envs: 1024

algo:
  learning_rate: {start: 1.7e-3, end: 0.0}
  n_steps: 16
  gamma: 0.998
  gae_lambda: 0.78
  ent_coef: 0.013

policy:
  net_arch: [96, 96]

eval:
  every: 5_000_000
