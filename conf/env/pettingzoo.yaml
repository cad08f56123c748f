# @package _global_
env:
  name: pettingzoo
  _target_: ???
