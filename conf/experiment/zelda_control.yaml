# @package _global_
# Zelda levels with the path length and the distance to the nearest enemy that you ask for.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, uniform_targets, normalize, render_monitor]

env:
  problem: zelda_ctrl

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
