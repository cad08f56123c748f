# @package _global_
# Run with SAC: MuJoCo's HalfCheetah, trained in EnvPool and scored in Gymnasium.
defaults:
  - override /env: envpool
  - override /algo: sac
  - override /wrappers: [normalize]

device: cpu

env:
  id: HalfCheetah-v5

vec:
  n_envs: 32

algo:
  learning_rate: {start: 1.5e-3, end: 2.0e-4}
  gamma: 0.98
  tau: 0.02
  buffer_size: 300_000
  learning_starts: 10_000
  batch_size: 128
  train_freq: 32
  gradient_steps: 4
  ent_coef: auto_0.01
  target_entropy: -4
  # One critic leaves time for more updates.
  n_critics: 1

policy:
  net_arch: [128, 128]

train:
  steps: null
  minutes: 4

eval:
  every: 0
  final_episodes: 50
  sets:
    gymnasium: {env: gymnasium}
