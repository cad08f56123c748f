# @package wrappers.uniform_targets
name: uniform_targets
box: {}
whole_numbers: false
redraw_chance: 0.0
