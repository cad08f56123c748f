# @package _global_
# Zelda rooms that differ in their routes, and that are built around a designer's pins and outlines.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers:
      [random_pins, level_features, max_step, conditional_reward, change_cost, success_bonus, normalize, render_monitor]

env:
  change_percentage: 1.0
  show_pins: true
  probabilities:
    empty: 0.5
    solid: 0.4

vec:
  n_envs: 1024

wrappers:
  # Nothing that it sees tells left from right, so no side can become its favourite.
  level_features:
    positions: false
    window: 1
    paths: true
    routes: true
    budget: false
  max_step:
    steps: 1500
  conditional_reward:
    targets:
      enemies: [2, 4]
      nearest-enemy: [4, null]
      path-length: [18, null]
    unplayable_loss: 1
  # Walls make routes differ, and without a price on them it clears most away.
  change_cost:
    cost: 0.3
    tiles: [solid]
  success_bonus:
    bonus: 15

algo:
  learning_rate: {start: 4.0e-3, end: 0.0}
  batch_size: 1024
  n_steps: 16
  gamma: 0.995
  gae_lambda: 0.8
  ent_coef: {start: 0.06, end: 0.01}
