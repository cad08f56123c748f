# @package wrappers.success_bonus
name: success_bonus
bonus: 10.0
