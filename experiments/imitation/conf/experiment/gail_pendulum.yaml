# @package _global_
# Pendulum from recordings alone. Its episodes all last equally long, so staying alive earns nothing.
defaults:
  - override /env: gymnasium
  - override /imitation: gail

env:
  id: Pendulum-v1

vec:
  n_envs: 16

imitation:
  game_reward_weight: 0
  batch_size: 128

policy:
  log_std_init: -0.3

algo:
  learning_rate: {start: 1.0e-3, end: 0.0}
  gamma: 0.9
  n_steps: 128
  batch_size: 128

train:
  steps: 300_000
