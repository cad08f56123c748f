# @package wrappers.interrupt
_target_: toys.Interrupt
