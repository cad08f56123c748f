# @package _global_
# Dangerous Dave levels, one cell at a time, from level features and a small network.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers: [level_features, max_step, success_bonus, normalize, render_monitor]

env:
  problem: ddave

wrappers:
  level_features:
    window: 5
    paths: true
    routes: true
  max_step:
    steps: 2000
  success_bonus:
    bonus: 40

algo:
  learning_rate: {start: 4.0e-3, end: 0.0}
  gamma: 0.995
  ent_coef: {start: 0.04, end: 0.005}

policy:
  net_arch: [64, 64]
