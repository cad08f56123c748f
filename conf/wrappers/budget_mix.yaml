# @package wrappers.budget_mix
name: budget_mix
change_percentages: [0.2, 1.0]
