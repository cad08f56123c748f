# @package _global_
# Two agents take turns at random, with masks. Each has to name the cue that it saw on its first turn.
defaults:
  - override /env: pettingzoo
  - override /algo: maskable_ppo

env:
  _target_: riddles.Recall

vec:
  n_envs: 8

policy:
  memory: 16

algo:
  learning_rate: 2.0e-3
  n_steps: 32
  batch_size: 64
  n_epochs: 4
  ent_coef: 0.3

train:
  steps: 30_000

eval:
  deterministic: true
  every: 0
  final_episodes: 0
