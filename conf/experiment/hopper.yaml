# @package _global_
# Hop on one leg with SAC: MuJoCo's Hopper, trained in EnvPool and scored in Gymnasium.
defaults:
  - override /env: envpool
  # PPO learns to stand still on some seeds.
  - override /algo: sac
  - override /wrappers: [normalize]

device: cpu

env:
  id: Hopper-v5

vec:
  n_envs: 16

algo:
  learning_rate: {start: 1.0e-3, end: 5.0e-5}
  gamma: 0.99
  n_steps: 3
  tau: 0.02
  buffer_size: 300_000
  learning_starts: 5000
  batch_size: 128
  train_freq: 16
  gradient_steps: 3
  ent_coef: auto_0.01
  target_entropy: -3

policy:
  net_arch: [128, 128]

train:
  steps: null
  minutes: 2.9

eval:
  every: 0
  final_episodes: 50
  sets:
    gymnasium: {env: gymnasium}
