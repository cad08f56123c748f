# @package _global_
# Mazes grown by a neural cellular automaton, which rewrites the whole map on each step.
defaults:
  - override /env: pcgrl
  - override /wrappers: [one_hot, conditional_reward, success_bonus, normalize, render_monitor]
  - override /policy: nca

env:
  problem: binary
  representation: cellular

wrappers:
  # A cell cannot tell from its surroundings alone whether a wall would cut the maze in two.
  one_hot:
    paths: true
  # A success is one region with a path 20 longer than at the start, as for the other maze presets.
  conditional_reward:
    success: problem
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

# Those features tell a cell all that it needs of its neighbours.
policy:
  reach: 0

train:
  steps: null
  minutes: 5

eval:
  every: 200_000
  episodes: 50
