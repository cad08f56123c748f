# @package _global_
# Swing up a pendulum with SAC: Gymnasium's Pendulum.
defaults:
  - override /env: gymnasium
  - override /algo: sac

device: cpu

env:
  id: Pendulum-v1

vec:
  n_envs: 4

algo:
  learning_rate: 3.0e-3
  gamma: 0.98
  tau: 0.02
  batch_size: 64

policy:
  net_arch: [64, 64]

train:
  steps: 8000
  minutes: null
  threads: 1

eval:
  every: 4000
