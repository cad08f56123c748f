# @package wrappers.lessons
name: lessons
stages: []
whole_numbers: false
evaluate: null
