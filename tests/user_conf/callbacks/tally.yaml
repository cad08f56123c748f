# @package callbacks.tally
_target_: parts.Tally
