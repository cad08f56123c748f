# @package _global_
# Dangerous Dave levels, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_

env:
  problem: ddave

eval:
  every: 2_000_000
