# @package wrappers.bonus
_target_: toys.Bonus
amount: 10
