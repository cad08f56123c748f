# @package _global_
# Play the card duel alone, to 10 points in as few turns as can be.
defaults:
  - duel_selfplay
  - _self_

env:
  step_cost: 0.1

versus:
  opponents: []

train:
  steps: null
  minutes: 1

eval:
  opponent: null
