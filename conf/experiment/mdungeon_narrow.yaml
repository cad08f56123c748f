# @package _global_
# MiniDungeons levels, one cell at a time, from level features and a small network.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers: [level_features, max_step, success_bonus, normalize, render_monitor]

env:
  problem: mdungeon

wrappers:
  level_features:
    positions: false
    window: 1
    paths: true
    routes: true
  max_step:
    steps: 2000
  success_bonus:
    bonus: 20

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  # The solver takes most of the time, so each step is used more than once.
  n_epochs: 3
  batch_size: 1024
  gamma: 0.99
  ent_coef: {start: 0.04, end: 0.005}

policy:
  net_arch: [64, 64]
