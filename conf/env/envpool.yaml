# @package _global_
defaults:
  - override /vec: batched

env:
  name: envpool
  id: CartPole-v1
  kwargs: {}
  wrappers: []

eval:
  deterministic: true
