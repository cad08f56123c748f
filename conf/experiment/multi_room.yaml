# @package _global_
# Walk through MiniGrid's six rooms, where only the goal pays, with a bonus for each view that is new in its episode.
# This is MiniGrid's own game. In EnvPool's version, most levels have a door that leads into a wall.
defaults:
  - override /env: gymnasium
  - override /wrappers: [one_hot_grid]
  - override /exploration: counts

device: cpu

env:
  id: minigrid:MiniGrid-MultiRoom-N4-S5-v0
  wrappers: [research.games.minigrid.ViewAndSuccess]

vec:
  n_envs: 32

wrappers:
  one_hot_grid:
    largest: [8, 0, 2] # A cell's object and a door's state. Colours mean nothing here.

exploration:
  scope: episode
  first_only: true

algo:
  learning_rate: {start: 1.0e-3, end: 0.0}
  gamma: 0.97
  gae_lambda: 0.9
  n_steps: 32
  batch_size: 256
  n_epochs: 8
  ent_coef: 0.01

policy:
  activation: relu

train:
  steps: null
  minutes: 0.5
  threads: 1

eval:
  every: 50_000
  deterministic: false
