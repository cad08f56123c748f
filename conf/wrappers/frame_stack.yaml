# @package wrappers.frame_stack
name: frame_stack
frames: 4
axis: last
