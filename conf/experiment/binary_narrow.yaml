# @package _global_
# Mazes, one cell at a time, from level features and a small network.
defaults:
  - zelda_narrow
  - _self_

env:
  problem: binary

vec:
  n_envs: 512

wrappers:
  change_cost:
    cost: 0.5
  level_features:
    window: 3
    paths: true

algo:
  learning_rate: {start: 5.0e-3, end: 0.0}
  # An edit that prepares another pays off a hundred steps later, and the critic sees only one cell.
  n_steps: 128
  gamma: 0.995
  gae_lambda: 0.99
  # Most steps change nothing, so standardising would blow up their noise.
  normalize_advantage: false
  ent_coef: {start: 0.03, end: 0.008}
