# @package _global_
# CartPole from recordings alone. Any positive reward favours staying alive, so this asks less than Pendulum.
defaults:
  - cartpole
  - override /imitation: gail

imitation:
  game_reward_weight: 0
