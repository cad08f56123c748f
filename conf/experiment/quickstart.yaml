# @package _global_
# A zelda level generator in under a minute.
defaults:
  - zelda_narrow
  - _self_

# It learns to be sparing on a small budget of changes, and then generates with a full one.
env:
  change_percentage: 1.0

wrappers:
  budget_mix:
    change_percentages: [0.2]

# A short run needs more updates from its steps.
vec:
  n_envs: 2048

algo:
  ent_coef: 0.0056
  batch_size: 4096

train:
  steps: 12_000_000
  minutes: 2
