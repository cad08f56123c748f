# @package _global_
# Hop on one leg with PPO: MuJoCo's Hopper, trained in EnvPool and scored in Gymnasium.
defaults:
  - override /env: envpool
  - override /wrappers: [normalize]

device: cpu

env:
  id: Hopper-v5
  # At the task's own bonus of 1 for staying up, some seeds learn to stand still. The score has the whole bonus.
  kwargs: {healthy_reward: 0.5}

vec:
  n_envs: 32

algo:
  learning_rate: {start: 5.0e-4, end: 0.0}
  gamma: 0.996
  gae_lambda: 0.95
  ent_coef: 0.005
  n_steps: 64
  batch_size: 256
  n_epochs: 6

policy:
  net_arch: [128, 128]
  activation: relu
  log_std_init: -0.3

train:
  steps: null
  minutes: 2.5

eval:
  every: 0
  metric: gymnasium/return
  final_episodes: 50
  sets:
    gymnasium: {env: gymnasium, env.kwargs.healthy_reward: 1.0}
