# @package _global_
# Learn to cross a Godot level with three planted faults, for a playtest to find. It takes some seconds.
defaults:
  - override /env: godot

device: cpu

env:
  project: example:courtyard

algo:
  learning_rate: 1.0e-3
  gamma: 0.98
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.01

train:
  steps: 100_000
  threads: 1

eval:
  every: 0
