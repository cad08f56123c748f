# @package wrappers.normalize
name: normalize
observations: true
pictures: true
rewards: true
reward_scale: 1.0
gamma: ${oc.select:algo.gamma,0.99}
clip: 10.0
raw_replay: true
