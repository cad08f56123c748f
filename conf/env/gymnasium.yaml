# @package _global_
env:
  name: gymnasium
  id: CartPole-v1
  kwargs: {}

eval:
  deterministic: true
