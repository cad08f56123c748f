# @package _global_
# Learn the card duel from games against itself and its earlier selves, in five minutes.
defaults:
  - override /env: duel
  - override /wrappers: [render_monitor]

device: cpu

versus:
  opponents: [current, pool]
  pool_every: 200_000

vec:
  n_envs: 512

policy:
  net_arch: [128, 128]
  activation: relu

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  gamma: 1.0
  gae_lambda: 0.8
  n_steps: 16
  batch_size: 1024
  n_epochs: 2
  ent_coef: {start: 0.02, end: 0.0}

train:
  steps: null
  minutes: 5

eval:
  opponent: greedy
  every: 500_000
  episodes: 1000
  final_episodes: 2000
  deterministic: true
