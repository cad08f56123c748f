# @package _global_
# Side-scroller levels. It tidies and populates a rough terrain, one cell at a time.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, change_cost, normalize, render_monitor]

env:
  problem: smb
  layout: terrain
  # The published count takes a tube of the usual two columns for a broken one.
  weights:
    disjoint-tubes: 0
    jumps-dist: 0
    noise: 1
    enemies: 5.5
    dist-floor: 3
    dist-win: 1

wrappers:
  level_features:
    neighbours: true
    positions: false
    window: 3
    budget: false
  max_step:
    steps: 8000
  conditional_reward:
    targets:
      disjoint-tubes: [0, null]
      jumps-dist: [0, null]
      jumps: [10, null]
    unplayable_loss: 10
  # Clearing a lone tile takes 4 off the noise, and wearing away the end of a ledge 2.
  change_cost:
    cost: 3
    tiles: [solid, brick, question, coin, tube]

vec:
  n_envs: 128

algo:
  learning_rate: {start: 4.0e-3, end: 0.0}
  gamma: 0.5
  ent_coef: {start: 0.15, end: 0.002}
  n_steps: 32
  batch_size: 512

policy:
  net_arch: [64, 64]

eval:
  every: 2_000_000
  episodes: 16
  final_episodes: 32
  metric: return
