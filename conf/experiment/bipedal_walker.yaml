# @package _global_
# Walk over rough ground with PPO: BipedalWalker, trained in EnvPool and scored in Gymnasium.
defaults:
  - override /env: envpool
  - override /wrappers: [normalize]

device: cpu

env:
  id: BipedalWalker-v3

vec:
  n_envs: 32

algo:
  learning_rate: {start: 5.0e-4, end: 0.0}
  gamma: 0.98
  gae_lambda: 0.9
  ent_coef: {start: 0.008, end: 0.0}
  n_steps: 128
  batch_size: 256
  n_epochs: 5

policy:
  net_arch: [128, 128]
  activation: relu
  log_std_init: -0.3

train:
  steps: null
  minutes: 4

eval:
  every: 0
  final_episodes: 50
  sets:
    gymnasium: {env: gymnasium}
