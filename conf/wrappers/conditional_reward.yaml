# @package wrappers.conditional_reward
name: conditional_reward
controls: []
targets: {}
show: sign
inverted_ranges: false
lagging_view: false
