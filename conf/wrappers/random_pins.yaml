# @package wrappers.random_pins
name: random_pins
share: 0.6
unique_tiles: 0.5
cells: 0.1
outlines: 0.3
shortest_side: 0.6
evaluate: false
