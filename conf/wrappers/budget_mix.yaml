# @package wrappers.budget_mix
name: budget_mix
change_percentages: [null, 1.0]
