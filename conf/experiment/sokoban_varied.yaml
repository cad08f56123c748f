# @package _global_
# Sokoban puzzles that differ in their solutions, and that are built around a designer's pins.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers:
      - random_pins
      - level_features
      - max_step
      - conditional_reward
      - uniform_targets
      - success_bonus
      - variety_bonus
      - normalize
      - render_monitor

env:
  show_pins: true
  layout: pulled
  # The last crates of a crowded puzzle take many tries to place.
  change_percentage: -1
  probabilities: {empty: 0.5, solid: 0.05, crate: 0.25, target: 0.15}
  weights: {crate: 6, target: 0}

vec:
  n_envs: 256

wrappers:
  random_pins:
    share: 0.3
    outlines: 0.0
  level_features:
    positions: false
    window: 1
    paths: true
    routes: true
    budget: true
  max_step:
    steps: 1250
  conditional_reward:
    controls: [crate]
    show: all
    targets:
      target: [0, null]
      dist-win: [0, null]
      sol-length: [10, null]
    unplayable_loss: 2
  # Solutions differ most where the number of crates does.
  uniform_targets:
    box:
      crate: [4, 7]
    whole_numbers: true

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  # The solver takes most of the time, so each step is used more than once.
  n_epochs: 3
  batch_size: 1024
  gamma: 0.995
  ent_coef: {start: 0.04, end: 0.01}
