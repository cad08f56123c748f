# @package _global_
defaults:
  - override /vec: batched

env:
  name: unity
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
  time_scale: 20.0
  capture_frame_rate: 60
  quality_level: null
  resolution: null
  parameters: {}
  group_rewards: true
  survey_steps: 40
  max_agents: null
  num_areas: 1

eval:
  # A game may never end an episode by itself.
  max_steps: 2000
