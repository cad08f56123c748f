# @package _global_
# Balance a pole with PPO: Gymnasium's CartPole.
defaults:
  - override /env: gymnasium

device: cpu

env:
  id: CartPole-v1

algo:
  learning_rate: {start: 1.0e-3, end: 0.0}
  gamma: 0.98
  gae_lambda: 0.8
  n_steps: 32
  batch_size: 256
  n_epochs: 10

train:
  steps: 80_000
  minutes: null
  threads: 1

eval:
  every: 20_000
