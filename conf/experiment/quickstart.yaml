# @package _global_
# A zelda level generator in under half a minute.
defaults:
  - zelda_narrow
  - _self_

# It learns to be sparing on a small budget of changes, and then generates with a full one.
env:
  change_percentage: 1.0

wrappers:
  budget_mix:
    change_percentages: [0.2]

train:
  steps: 8_000_000
  minutes: 2
