# @package _global_
# Levels for a game file, in the style of its examples. Name yours with env.problem=FILE.yaml.
defaults:
  - override /env: pcgrl
  - override /algo: maskable_ppo
  - override /wrappers: [render_monitor]

device: cpu

env:
  problem: example:platformer
  representation: repair

vec:
  n_envs: 32

# A step takes milliseconds here, so each is learned from several times.
algo:
  learning_rate: {start: 2.0e-3, end: 0.0}
  gamma: 0.95
  gae_lambda: 0.6
  # It has to keep trying every repair, for pins and targets that training never showed it.
  ent_coef: 0.03
  n_steps: 16
  batch_size: 128
  n_epochs: 4

policy:
  net_arch: [64, 64]
  activation: relu

train:
  steps: null
  minutes: 5
  log_every: 2000

eval:
  every: 30_000
  episodes: 32
  final_episodes: 64
