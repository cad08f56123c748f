# @package _global_
# Mazes with the path length that you ask for, trained on uniform targets.
defaults:
  - binary_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, uniform_targets, normalize, render_monitor]

env:
  problem: binary_ctrl
  change_percentage: 1.0

wrappers:
  max_step:
    steps: 2000
  conditional_reward:
    controls: [path-length]
    show: gap
