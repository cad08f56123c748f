# @package _global_
# Side-scroller levels, one cell at a time, from level features and a small network.
defaults:
  - sokoban_narrow
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, normalize, render_monitor]

env:
  problem: smb

# Nearly every random map can be crossed, which is all that smb's own success asks, so its episodes would
# end at once. Under conditional_reward they go on. They are kept short, since the reward is highest for a
# blank map, which cannot be crossed.
wrappers:
  max_step:
    steps: 600

vec:
  n_envs: 128

algo:
  gamma: 0.5
  ent_coef: 0.01
  n_steps: 32
  batch_size: 512

eval:
  every: 2_000_000
  episodes: 16
  final_episodes: 32
  metric: return
