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
  name: a2c
  learning_rate: 0.01
  gamma: 0.99
  n_steps: 8
  gae_lambda: 1.0
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  normalize_advantage: false
  use_sde: false
  sde_sample_freq: -1
policy:
  name: fully_conv
  optimizer: null
  optimizer_kwargs: {}
  ortho_init: null
  log_std_init: null
  filters:
  - 2
  value_strides:
  - 1
  value_filters: 2
  relu_logits: true
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: pcgrl
  problem: binary
  representation: wide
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
  one_hot:
    name: one_hot
    split_binary: false
    paths: false
# End of the config.
