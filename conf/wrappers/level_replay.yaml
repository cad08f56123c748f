# @package wrappers.level_replay
name: level_replay
uniform_share: 0.2
memory: 10
steps_per_variation: null
