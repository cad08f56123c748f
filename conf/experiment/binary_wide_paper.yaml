# @package _global_
# Mazes edited anywhere at once, with the published observation, network and settings.
defaults:
  - binary_narrow_paper
  - _self_
  - override /wrappers: [one_hot, render_monitor]
  - override /policy: fully_conv

env:
  representation: wide

vec:
  n_envs: 100

algo:
  batch_size: 3200
