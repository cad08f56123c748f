# @package _global_
# The same as binary_control, with targets chosen by an ALP-GMM teacher.
defaults:
  - binary_control
  - _self_
  - override /wrappers: [level_features, max_step, conditional_reward, alp_gmm, pocket_cost, success_bonus, normalize, render_monitor]

wrappers:
  alp_gmm:
    box:
      path-length: [4, 90]
    whole_numbers: true
