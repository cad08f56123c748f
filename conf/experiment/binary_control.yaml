# @package _global_
# Mazes with the path length that you ask for, trained on uniform targets.
defaults:
  - binary_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, uniform_targets, normalize, render_monitor]

env:
  problem: binary_ctrl
  change_percentage: 1.0
  # At the published weight of 1, half of the mazes are left with a sealed pocket.
  weights:
    regions: 3

vec:
  n_envs: 1024

wrappers:
  level_features:
    window: 5
  max_step:
    steps: 1500
  conditional_reward:
    controls: [path-length]
    show: gap
  uniform_targets:
    # Within its steps and changes, the generator gets no nearer to the published bound of 136.
    box:
      path-length: [4, 90]
    whole_numbers: true

algo:
  learning_rate: {start: 4.0e-3, end: 0.0}
  n_steps: 16
  normalize_advantage: true
  gamma: 0.9
  gae_lambda: 0.8
  # Shortening an open map's path takes rare edits at its corners, which a confident policy never tries.
  ent_coef: {start: 0.15, end: 0.02}
