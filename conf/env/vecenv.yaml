# @package _global_
defaults:
  - override /vec: batched

env:
  name: vecenv
  _target_: ???
  second_instance: true
