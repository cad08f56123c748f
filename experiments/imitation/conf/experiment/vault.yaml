# @package _global_
# A sparse game in Godot: fetch three keys, and then reach the vault. Give it env.project.
defaults:
  - override /env: godot

algo:
  learning_rate: {start: 1.0e-3, end: 0.0}
  gamma: 0.97
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.01

train:
  steps: null
  minutes: 3
