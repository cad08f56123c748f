# @package wrappers.one_hot_grid
name: one_hot_grid
part: null
largest: []
