# @package wrappers.level_features
name: level_features
window: 5
paths: false
gaps: false
budget: false
routes: false
neighbours: false
positions: true
