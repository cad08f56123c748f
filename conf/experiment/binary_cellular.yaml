# @package _global_
# Mazes grown by a neural cellular automaton, which rewrites the whole map on each step.
defaults:
  - override /env: pcgrl
  - override /wrappers: [one_hot, conditional_reward, normalize, render_monitor]
  - override /policy: nca

env:
  problem: binary_ctrl
  representation: cellular

wrappers:
  normalize:
    observations: false
    rewards: false
    reward_scale: 0.1

algo:
  learning_rate: {start: 3.0e-3, end: 0.0}
  gamma: 0.5
  gae_lambda: 0.8
  n_steps: 16
  n_epochs: 1

train:
  steps: null
  minutes: 5

eval:
  every: 200_000
  episodes: 50
  metric: return
