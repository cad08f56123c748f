# @package _global_
# A zelda level generator in under two minutes.
defaults:
  - zelda_narrow
  - _self_

train:
  steps: 6_000_000
  minutes: 2
