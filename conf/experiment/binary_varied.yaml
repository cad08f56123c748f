# @package _global_
# Mazes that differ in their walls and in their routes, and that are built around a designer's pins.
defaults:
  - binary_narrow
  - _self_
  - override /wrappers:
      [random_pins, level_features, max_step, conditional_reward, change_cost, pocket_cost, success_bonus,
       normalize, render_monitor]

env:
  change_percentage: 1.0
  show_pins: true
  # Mazes can differ most where half of their cells are walls.
  parameters:
    random_probs: false
  probabilities:
    empty: 0.48
    solid: 0.52

wrappers:
  random_pins:
    share: 0.4
    shortest_side: 0.7
  level_features:
    positions: false
    window: 1
    budget: false
  max_step:
    steps: 3000
  conditional_reward:
    targets:
      path-length: [30, null]
  # Each change makes the mazes a little more like each other.
  change_cost:
    cost: 0.3
  # Filled pockets make blocks of wall, so only the last few cells are worth filling.
  pocket_cost:
    cost: 1.5
    most_cells: 10

algo:
  n_steps: 32
  gamma: 0.99
  gae_lambda: 0.9
  normalize_advantage: true
  ent_coef: {start: 0.06, end: 0.005}
