# @package _global_
# Mazes with the path length that you ask for, trained on uniform targets.
defaults:
  - binary_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, uniform_targets, pocket_cost, success_bonus, normalize, render_monitor]

env:
  problem: binary_ctrl
  change_percentage: 1.0
  # An open map's path is 30 moves long, and only a long series of walls would shorten it.
  layout: rock
  # At a higher weight it joins all pockets at once, and then cannot shorten the path enough.
  weights:
    regions: 1

vec:
  n_envs: 1024

wrappers:
  level_features:
    positions: false
    window: 1
    budget: true
  pocket_cost:
    cost: 0.15
  normalize:
    reward_scale: 0.2
  success_bonus:
    bonus: 20
  max_step:
    steps: 2500
  conditional_reward:
    controls: [path-length]
    show: all
  uniform_targets:
    # Within its steps and changes, the generator gets no nearer to the published bound of 136.
    box:
      path-length: [4, 90]
    whole_numbers: true

algo:
  learning_rate: {start: 4.0e-3, end: 0.0}
  n_steps: 16
  normalize_advantage: true
  gamma: 0.995
  gae_lambda: 0.6
  batch_size: 1024
  ent_coef: {start: 0.05, end: 0.002}
