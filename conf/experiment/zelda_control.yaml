# @package _global_
# Zelda levels with the path length and the distance to the nearest enemy that you ask for.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers:
      [level_features, max_step, conditional_reward, uniform_targets, change_cost, success_bonus, normalize,
       render_monitor]

env:
  problem: zelda_ctrl
  change_percentage: 1.0
  layout: rooms
  random_tile: true
  # Most start maps lack the player, the key and the door, so that it learns where to put them.
  probabilities: {player: 0.001, key: 0.001, door: 0.001, bat: 0.002, scorpion: 0.002, spider: 0.002}
  weights: {nearest-enemy: 0.5}

wrappers:
  level_features:
    positions: false
    window: 1
    paths: true
    routes: true
  # A wall costs more than the two moves that it adds, so it moves the door and leaves the rooms standing.
  change_cost:
    cost: 2.5
    tiles: [solid]
  max_step:
    steps: 1000
  conditional_reward:
    controls: [nearest-enemy, path-length]
    show: all
    tolerance: {path-length: 1, nearest-enemy: 1}
    unplayable_loss: 1
  uniform_targets:
    # Most of the published bounds, 144 and 271, are out of reach.
    box:
      nearest-enemy: [1, 25]
      path-length: [3, 60]
    whole_numbers: true

vec:
  n_envs: 1024

algo:
  learning_rate: {start: 3.0e-3, end: 0.0}
  batch_size: 1024
  n_steps: 16
  gamma: 0.998
  gae_lambda: 0.6
  # With less at the start, it stops placing some piece before it has learned where that belongs.
  ent_coef: {start: 0.08, end: 0.002}
