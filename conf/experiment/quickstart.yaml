# @package _global_
# A zelda level generator in under half a minute.
defaults:
  - zelda_narrow
  - _self_
  # Without a price on changes, it also suits a problem whose rewards have another scale.
  - override /wrappers: [budget_mix, level_features, normalize, render_monitor]

# It learns to be sparing on a small budget of changes, and then generates with a full one.
env:
  change_percentage: 1.0

vec:
  n_envs: 2048

wrappers:
  budget_mix:
    change_percentages: [0.2]

algo:
  learning_rate: {start: 6.4e-3, end: 0.0}
  ent_coef: 0.0056
  n_steps: 16
  batch_size: 4096

train:
  steps: 8_000_000
  minutes: 2
