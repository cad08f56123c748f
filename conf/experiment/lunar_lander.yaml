# @package _global_
# Land on the moon with PPO: LunarLander, trained in EnvPool and scored in Gymnasium.
defaults:
  - override /env: envpool
  - override /wrappers: [normalize]

device: cpu

env:
  id: LunarLander-v3

vec:
  n_envs: 64

algo:
  learning_rate: {start: 1.5e-3, end: 0.0}
  gamma: 0.999
  gae_lambda: 0.98
  ent_coef: 0.01
  n_steps: 64
  batch_size: 256
  n_epochs: 4

policy:
  activation: relu

train:
  steps: null
  minutes: 0.75

eval:
  every: 0
  final_episodes: 50
  sets:
    gymnasium: {env: gymnasium}
