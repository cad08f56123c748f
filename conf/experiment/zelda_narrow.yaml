# @package _global_
# Zelda levels, one cell at a time, from level features and a small network.
defaults:
  - override /env: pcgrl
  - override /wrappers: [level_features, normalize, render_monitor]

device: cpu

env:
  problem: zelda
  change_percentage: 1.0

vec:
  n_envs: 1024

wrappers:
  normalize:
    observations: false
    rewards: false
    reward_scale: 0.1

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  gamma: 0.95
  gae_lambda: 0.8
  ent_coef: 0.01
  n_steps: 16
  batch_size: 2048
  n_epochs: 1

policy:
  net_arch: [96, 96]
  activation: relu

train:
  steps: null
  minutes: 5

eval:
  every: 4_000_000
  episodes: 100
  final_episodes: 500
