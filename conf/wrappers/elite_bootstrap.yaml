# @package wrappers.elite_bootstrap
name: elite_bootstrap
ordinary: 100
elite: 25
patience: 10
