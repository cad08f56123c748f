# @package _global_
# Swing up a pendulum with SAC: Gymnasium's Pendulum.
defaults:
  - override /env: gymnasium
  - override /algo: sac

device: cpu

env:
  id: Pendulum-v1

vec:
  n_envs: 2

algo:
  learning_rate: 2.0e-3
  gamma: 0.98
  tau: 0.02
  batch_size: 128
  train_freq: 2

policy:
  net_arch: [64, 64]

train:
  steps: 12_000
  minutes: null
  threads: 1

eval:
  every: 4000
