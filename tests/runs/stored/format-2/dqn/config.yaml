# The config of a run. Its last line shows that it is whole.
seed: 0
device: cpu
resume: null
init_from: null
trust_zip: false
incidental: []
path_keys: []
import_paths: []
output_dirs: {}
train:
  steps: 128
  minutes: null
  until: {}
  threads: 1
  log_every: 1
  checkpoint_seconds: 30.0
  ignore_masks: false
versus:
  opponents: []
  team_size: 1
  pool_size: 8
  pool_every: 100000
eval:
  every: 0
  episodes: 20
  final_episodes: 4
  deterministic: true
  opponent: null
  metric: success
  max_steps: 12
  seed: 0
algo:
  name: dqn
  learning_rate: 0.01
  gamma: 0.99
  buffer_size: 96
  learning_starts: 32
  batch_size: 8
  tau: 1.0
  train_freq: 4
  gradient_steps: 1
  target_update_interval: 10000
  exploration_fraction: 0.1
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.05
  max_grad_norm: 10.0
policy:
  name: mlp
  optimizer: null
  optimizer_kwargs: {}
  ortho_init: null
  log_std_init: null
  memory: null
  memory_steps: 32
  joint_actions: null
  net_arch:
  - 4
  activation: tanh
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: pcgrl
  problem: binary
  representation: narrow
  width: 5
  height: 5
  change_percentage: 1.0
  random_tile: null
  warp: null
  inverted_settling: false
  random_start: true
  layout: null
  show_pins: false
  timeouts_terminate: false
  parameters: {}
  weights: {}
  probabilities: {}
  wrappers: []
logger: {}
callbacks: {}
wrappers:
  crop:
    name: crop
    size: 3
  one_hot:
    name: one_hot
    split_binary: false
    paths: false
  budget_mix:
    name: budget_mix
    change_percentages:
    - null
    - 1.0
# End of the config.
