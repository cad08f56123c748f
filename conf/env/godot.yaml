# @package _global_
defaults:
  - override /vec: batched

env:
  name: godot
  project: null
  scene: null
  godot: null
  blender: null
  executable: null
  instances: 1
  port: null
  window: false
  movie: null
  speedup: null
  action_repeat: null
  arguments: {}
  action_order: declared
  train: null
  others: {}
  connect_timeout: null
  timeout: 60
  relaunches: 3
  stop_on_errors: true

eval:
  # A game may never end an episode by itself.
  max_steps: 2000
