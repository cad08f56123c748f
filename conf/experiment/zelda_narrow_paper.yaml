# @package _global_
# Zelda levels with the published observation, network and settings.
defaults:
  - binary_narrow_paper
  - _self_

env:
  problem: zelda
