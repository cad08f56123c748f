# @package _global_
defaults:
  - override /vec: batched

env:
  name: unreal
  executable: null
  instances: 1
  port: null
  window: false
  cameras: true
  train: null
  others: {}
  connect_timeout: null
  timeout: 60
  relaunches: 3
  arguments: []
  map: null
  fps: 60
  reset_options: {}

eval:
  # A game may never end an episode by itself.
  max_steps: 2000
