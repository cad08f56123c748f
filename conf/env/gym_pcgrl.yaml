# @package _global_
env:
  name: gym_pcgrl
  package: gym_pcgrl
  problem: binary
  representation: narrow
  width: null
  height: null
  change_percentage: 0.2
  parameters: {}
  crop_size: null
  wrappers: []
