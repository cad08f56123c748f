# @package _global_
# Repeat a cue.
defaults:
  - override /env: counter

vec:
  n_envs: 2

algo:
  learning_rate: 1e-2
  n_steps: 16
  batch_size: 32

train:
  steps: 320
  log_every: 1
