# @package _global_
# MiniDungeons levels, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_

env:
  problem: mdungeon

eval:
  every: 2_000_000
