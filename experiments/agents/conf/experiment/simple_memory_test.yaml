# @package _global_
# The Godot addon's SimpleMemoryTest: name a number that was shown four steps ago. Give it env.project.
defaults:
  - override /env: godot

policy:
  memory: 32

algo:
  learning_rate: {start: 3.0e-3, end: 0.0}
  n_steps: 20
  batch_size: 512
  n_epochs: 4
  ent_coef: 0.02

train:
  steps: 100_000

eval:
  every: 0
  final_episodes: 0
