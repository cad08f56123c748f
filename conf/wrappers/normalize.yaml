# @package wrappers.normalize
name: normalize
observations: true
rewards: true
reward_scale: 1.0
gamma: ${algo.gamma}
clip: 10.0
