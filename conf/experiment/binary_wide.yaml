# @package _global_
# Mazes edited anywhere at once, by one small network that all cells share.
defaults:
  - override /env: pcgrl
  - override /wrappers: [level_features, normalize, render_monitor]
  - override /policy: per_cell

device: cpu

env:
  problem: binary
  representation: wide
  change_percentage: 0.2

vec:
  n_envs: 64

wrappers:
  level_features:
    window: 1
    paths: true
    # Without these, it cannot tell where digging would join two regions.
    gaps: true
    budget: true
  normalize:
    observations: false
    rewards: false
    reward_scale: 0.1

algo:
  learning_rate: {start: 5.0e-3, end: 0.0}
  gamma: 0.7
  gae_lambda: 0.57
  ent_coef: {start: 0.02, end: 0.0}
  n_steps: 16
  batch_size: 128
  n_epochs: 1

train:
  steps: null
  minutes: 5

eval:
  every: 1_000_000
  episodes: 100
  final_episodes: 500
