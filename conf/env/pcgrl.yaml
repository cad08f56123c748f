# @package _global_
defaults:
  - override /vec: batched
  - override /wrappers: [crop, one_hot, render_monitor]

env:
  name: pcgrl
  problem: binary
  representation: narrow
  width: null
  height: null
  change_percentage: 0.2
  steps_per_cell: null
  random_tile: null
  warp: null
  inverted_settling: false
  random_start: true
  layout: null
  show_pins: false
  timeouts_terminate: false
  parameters: {}
  weights: {}
  probabilities: {}
  wrappers: []

eval:
  metric: success
