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

policy:
  activation: relu

algo:
  learning_rate: {start: 1.0e-3, end: 1.0e-4}
  gamma: 0.9
  gae_lambda: 0.9
  n_steps: 25
  batch_size: 400
  n_epochs: 8
  ent_coef: 0.01

# The speaker cannot see what its rewards mostly depend on, so it learns from large batches. It starts with
# a random liking for some words, which gives the listener something to pick up.
kinds:
  speaker:
    policy: {net_arch: [], ortho_init: false}
    algo: {n_steps: 100, batch_size: 3200, learning_rate: 0.02, ent_coef: 0.001}

train:
  steps: 1_400_000

eval:
  every: 0
  final_episodes: 0
