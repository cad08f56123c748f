# @package _global_
# A zelda level generator in under two minutes.
defaults:
  - zelda_narrow
  - _self_

train:
  steps: 12_000_000
  minutes: 2
