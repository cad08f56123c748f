# @package _global_
# Sokoban puzzles with the number of crates and the length of solution that you ask for.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers:
      [level_features, conditional_reward, uniform_targets, success_bonus, normalize, render_monitor]

env:
  problem: sokoban_ctrl
  random_tile: true
  probabilities: {empty: 0.6, solid: 0.25}
  # At the published weight of 1, the cheapest way to match crates and targets is to delete them all.
  weights:
    crate: 6

wrappers:
  level_features:
    positions: false
    window: 1
    paths: true
    routes: true
    budget: true
  conditional_reward:
    controls: [crate, sol-length]
    show: all
    tolerance: {sol-length: 2}
    unplayable_loss: 0.5
  success_bonus:
    bonus: 20
  uniform_targets:
    box:
      crate: [1, 3]
      sol-length: [8, 22]
    whole_numbers: true

algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  # The solver takes most of the time, so each step is used more than once.
  n_epochs: 3
  batch_size: 1024
  gamma: 0.995
  ent_coef: {start: 0.04, end: 0.01}
