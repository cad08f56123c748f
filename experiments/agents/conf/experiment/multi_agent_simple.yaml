# @package _global_
# The Godot addon's MultiAgentSimple: a robot has to ride a platform to its goal. Give it env.project.
defaults:
  - override /env: godot
  - override /wrappers: [normalize]

env:
  train: all

policy:
  log_std_init: -0.5

algo:
  learning_rate: {start: 1.0e-3, end: 1.0e-4}
  gamma: 0.98
  gae_lambda: 0.9
  n_steps: 128
  batch_size: 128

train:
  steps: null
  minutes: 10

eval:
  every: 0
  final_episodes: 0
