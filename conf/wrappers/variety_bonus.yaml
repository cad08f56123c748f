# @package wrappers.variety_bonus
name: variety_bonus
bonus: 200.0
recent: 48
