# @package _global_
# Side-scroller levels, one cell at a time, from a crop and a small network.
defaults:
  - zelda_narrow
  - _self_
  - override /wrappers: [crop, one_hot, max_step, conditional_reward, normalize, render_monitor]

env:
  problem: smb
  random_tile: false

# Nearly every random map can be crossed, which is all that smb's own success asks, so its episodes would
# end at once. Under conditional_reward they go on until every goal is met, or for three passes.
wrappers:
  crop:
    size: 5
  max_step:
    steps: 4788

vec:
  n_envs: 256

algo:
  gamma: 0.7
  n_steps: 32

eval:
  every: 2_000_000
  episodes: 16
  final_episodes: 32
  metric: return
