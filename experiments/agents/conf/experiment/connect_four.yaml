# @package _global_
# PettingZoo's Connect Four, with both sides of every game played by the learner.
defaults:
  - override /env: pettingzoo
  - override /algo: maskable_ppo

env:
  _target_: pettingzoo.classic.connect_four.connect_four.raw_env

vec:
  n_envs: 64

policy:
  net_arch: [256, 128]
  activation: relu

algo:
  learning_rate: {start: 1.5e-3, end: 0.0}
  gamma: 0.9
  gae_lambda: 0.8
  n_steps: 32
  batch_size: 256
  n_epochs: 4
  # With less, self-play settles on a few openings, and forgets how to meet other moves.
  ent_coef: {start: 0.25, end: 0.05}

train:
  steps: null
  minutes: 5

eval:
  opponent: random
  every: 0
  final_episodes: 0
