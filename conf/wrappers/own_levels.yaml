# @package wrappers.own_levels
name: own_levels
folder: null
share: 0.75
strength: 0.3
