# @package _global_
defaults:
  - override /vec: batched
  - override /algo: maskable_ppo

env:
  name: duel
  score_weight: 0.1
  step_cost: 0.0
  win_bonus: 1.0
