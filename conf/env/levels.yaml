# @package _global_
defaults:
  - override /vec: batched
  - override /algo: maskable_ppo
  - override /wrappers: [render_monitor]

env:
  name: levels
  problem: example:platformer
  levels: null
  held_out: 0.0
  part: training
  window: [9, 7]
  size: null
  max_steps: null
  progress_reward: 0.25
  loss_cost: 0.25
  first_levels: 500
  steps_per_level: 20_000
  generator: null

eval:
  metric: success
