# @package _global_
# A player of levels. Name your game with env.problem=, and its levels or their generator with env.levels=.
defaults:
  - override /env: levels

device: cpu

env:
  held_out: 0.2

vec:
  n_envs: 512

algo:
  learning_rate: {start: 3.0e-3, end: 0.0}
  gamma: 0.98
  gae_lambda: 0.8
  ent_coef: 0.02
  n_steps: 16
  batch_size: 1024
  n_epochs: 1

policy:
  net_arch: [64, 64]
  activation: relu

train:
  steps: null
  minutes: 2
  log_every: 100_000

eval:
  every: 2_000_000
  episodes: 100
  final_episodes: 500
