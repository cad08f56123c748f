# @package _global_
# MiniDungeons levels, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [level_features, max_step, normalize, render_monitor]

env:
  problem: mdungeon

wrappers:
  max_step:
    steps: 1000

algo:
  ent_coef: {start: 0.08, end: 0.005}

eval:
  every: 2_000_000
