# @package _global_
# Learn two-player ball in Godot, with both sides of every match played by the learner, in five minutes.
defaults:
  - override /env: godot

device: cpu

env:
  project: example:arena
  instances: 2

policy:
  net_arch: [128, 128]

algo:
  learning_rate: {start: 1.0e-3, end: 0.0}
  gamma: 0.97
  gae_lambda: 0.9
  n_steps: 64
  batch_size: 512
  n_epochs: 4
  ent_coef: 0.01

train:
  steps: null
  minutes: 5
  threads: 1

eval:
  opponent: random
  every: 500_000
  episodes: 100
  final_episodes: 500
