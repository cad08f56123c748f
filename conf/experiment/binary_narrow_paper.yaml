# @package _global_
# Mazes with the published observation, network and settings.
defaults:
  - override /env: pcgrl
  - override /wrappers: [crop, one_hot, render_monitor]
  - override /policy: cnn

env:
  problem: binary
  change_percentage: 0.2
  timeouts_terminate: true

vec:
  n_envs: 50

algo:
  learning_rate: 2.5e-4
  gamma: 0.99
  gae_lambda: 0.95
  n_steps: 128
  n_epochs: 4
  # Four minibatches for each epoch.
  batch_size: 1600
  clip_range: 0.2
  clip_range_vf: 0.2
  ent_coef: 0.01
  vf_coef: 0.5
  max_grad_norm: 0.5

train:
  steps: 100_000_000
  minutes: null

eval:
  every: 1_000_000
  episodes: 100
