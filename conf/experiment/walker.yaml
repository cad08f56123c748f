# @package _global_
# Run on two legs with PPO: MuJoCo's Walker2d, trained in EnvPool and scored in Gymnasium.
defaults:
  - override /env: envpool
  - override /wrappers: [normalize]

device: cpu

env:
  id: Walker2d-v5

vec:
  n_envs: 32

algo:
  learning_rate: {start: 5.0e-4, end: 0.0}
  gamma: 0.993
  gae_lambda: 0.95
  ent_coef: 0.002
  n_steps: 64
  batch_size: 256
  n_epochs: 6

policy:
  net_arch: [128, 128]
  activation: relu
  log_std_init: -0.5

train:
  steps: null
  minutes: 5

eval:
  every: 0
  final_episodes: 50
  sets:
    gymnasium: {env: gymnasium}
