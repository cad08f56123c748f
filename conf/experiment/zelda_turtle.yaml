# @package _global_
# Zelda levels by an agent that walks over the map.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [level_features, success_bonus, normalize, render_monitor]

env:
  representation: turtle
  change_percentage: 1.0

vec:
  n_envs: 1024

wrappers:
  # When it can tell directions apart, it learns to walk in circles.
  level_features:
    positions: false
    window: 1
    paths: true
    routes: true

algo:
  learning_rate: {start: 3.0e-3, end: 0.0}
  n_steps: 16
  gamma: 0.997
  gae_lambda: 0.8
  ent_coef: {start: 0.05, end: 0.01}
