# @package wrappers.change_cost
name: change_cost
cost: 0.5
tiles: []
