# @package _global_
defaults:
  - override /vec: batched

env:
  name: simulator
  _target_: ???
  reward_weight: 1.0
  score_weight: 0.0
  step_cost: 0.0
  winning_score: null
  win_bonus: 0.0
