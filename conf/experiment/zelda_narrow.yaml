# @package _global_
# Zelda levels, one cell at a time, from level features and a small network.
defaults:
  - override /env: pcgrl
  - override /wrappers: [budget_mix, change_cost, level_features, normalize, render_monitor]

device: cpu

env:
  problem: zelda
  change_percentage: 0.2

vec:
  n_envs: 4096

wrappers:
  # On the small budget alone, it grows too sparing to get out of a dead end.
  budget_mix:
    change_percentages: [null, null, null, 1.0]
  # The critic would take millions of steps to learn what a change is worth.
  change_cost:
    cost: 2
  level_features:
    budget: true
  normalize:
    observations: false
    rewards: false
    reward_scale: 0.1

algo:
  learning_rate: {start: 1.0e-2, end: 0.0}
  # Waiting for a better cell has to cost next to nothing.
  gamma: 0.998
  gae_lambda: 0.65
  ent_coef: 0.007
  n_steps: 8
  # Early on, it is the number of gradient steps that counts.
  batch_size: 2048
  n_epochs: 1

policy:
  net_arch: [64, 64]
  activation: relu

train:
  steps: null
  minutes: 5
  log_every: 200_000

eval:
  every: 20_000_000
  episodes: 100
  final_episodes: 500
