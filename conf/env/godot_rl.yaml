# @package _global_
# The godot-rl package's own client. Point _target_ at your subclass to use that instead.
defaults:
  - vecenv
  - _self_

incidental: [env.port]
path_keys: [env.env_path]

env:
  _target_: godot_rl.wrappers.stable_baselines_wrapper.StableBaselinesGodotEnv
  # Its ports are fixed, so a second one would meet the first one's games.
  second_instance: false
  env_path: null
  n_parallel: 1
  port: 11008
  show_window: false
  speedup: null
  framerate: 60
  action_repeat: null
