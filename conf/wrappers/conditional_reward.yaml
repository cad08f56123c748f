# @package wrappers.conditional_reward
name: conditional_reward
controls: []
targets: {}
show: sign
tolerance: {}
unplayable_loss: 0.0
success: targets
inverted_ranges: false
lagging_view: false
