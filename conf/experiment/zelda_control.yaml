# @package _global_
# Zelda levels with the path length and the distance to the nearest enemy that you ask for.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, uniform_targets, normalize, render_monitor]

env:
  problem: zelda_ctrl
  change_percentage: 1.0

wrappers:
  max_step:
    steps: 1000
  conditional_reward:
    controls: [nearest-enemy, path-length]
    show: gap
  uniform_targets:
    # Most of the published bounds, 144 and 271, are out of reach.
    box:
      nearest-enemy: [1, 25]
      path-length: [3, 60]
    whole_numbers: true

vec:
  n_envs: 1024

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  batch_size: 2048
  gamma: 0.95
  ent_coef: 0.01
