# @package _global_
env:
  name: gymnasium
  id: CartPole-v1
  kwargs: {}
  wrappers: []

eval:
  deterministic: true
