# @package wrappers.one_hot
name: one_hot
split_binary: false
paths: false
