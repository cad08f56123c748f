# @package _global_
# Mazes, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_

env:
  problem: binary
  change_percentage: 0.4

algo:
  gamma: 0.7

wrappers:
  level_features:
    paths: true
