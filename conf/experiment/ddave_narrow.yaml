# @package _global_
# Dangerous Dave levels, one cell at a time, from level features and a small network.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers: [level_features, max_step, normalize, render_monitor]

env:
  problem: ddave

wrappers:
  max_step:
    steps: 1000

algo:
  gamma: 0.95
  ent_coef: {start: 0.08, end: 0.005}
