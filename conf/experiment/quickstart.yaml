# @package _global_
# A zelda level generator in under a minute.
defaults:
  - zelda_narrow
  - _self_

# A short run needs more updates from its steps.
vec:
  n_envs: 2048

algo:
  batch_size: 4096

train:
  steps: 12_000_000
  minutes: 2
