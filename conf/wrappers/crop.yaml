# @package wrappers.crop
name: crop
size: null
