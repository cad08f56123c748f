# @package _global_
# mpe2's speaker knows the goal and cannot move. Its listener moves, and only hears the speaker.
defaults:
  - override /env: pettingzoo
  - override /wrappers: [normalize]

env:
  _target_: mpe2.simple_speaker_listener_v4.parallel_env
  train: all

vec:
  n_envs: 32

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  gamma: 0.95
  n_steps: 25
  batch_size: 200
  ent_coef: 0.01

train:
  steps: 300_000

eval:
  every: 0
  final_episodes: 0
