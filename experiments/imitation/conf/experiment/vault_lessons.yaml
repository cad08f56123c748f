# @package _global_
# The same game, with the keys and the vault close by at first.
defaults:
  - vault
  - override /wrappers: [lessons]

wrappers:
  lessons:
    stages:
      - {parameters: {distance: [0.1, 0.2]}, score: success, reach: 0.8}
      - {parameters: {distance: [0.2, 0.4]}, score: success, reach: 0.8}
      - {parameters: {distance: [0.4, 0.7]}, score: success, reach: 0.8}
      - {parameters: {distance: 1.0}}
