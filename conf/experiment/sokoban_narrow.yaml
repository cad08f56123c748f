# @package _global_
# Sokoban puzzles, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_

env:
  problem: sokoban

eval:
  every: 2_000_000
