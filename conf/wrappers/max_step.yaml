# @package wrappers.max_step
name: max_step
steps: 1000
