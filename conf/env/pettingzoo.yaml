# @package _global_
env:
  name: pettingzoo
  _target_: ???
  train: null
  others: {}
