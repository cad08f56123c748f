# @package _global_
# The same as zelda_control, but an ALP-GMM teacher has to find out which targets can be learned.
defaults:
  - zelda_control
  - _self_
  - override /wrappers:
      [level_features, max_step, conditional_reward, alp_gmm, change_cost, success_bonus, normalize, render_monitor]

wrappers:
  alp_gmm:
    whole_numbers: true

# With fewer slots, the teacher hears sooner how its tasks went.
vec:
  n_envs: 512

algo:
  n_steps: 32
