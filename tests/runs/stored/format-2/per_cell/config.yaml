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
  minutes: 5.0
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
  episodes: 100
  final_episodes: 4
  deterministic: true
  opponent: null
  metric: success
  max_steps: 12
  seed: 0
algo:
  name: ppo
  learning_rate: 0.01
  gamma: 0.7
  n_steps: 8
  gae_lambda: 0.57
  ent_coef:
    start: 0.02
    end: 0.0
    shape: linear
  vf_coef: 0.5
  max_grad_norm: 0.5
  normalize_advantage: true
  batch_size: 16
  n_epochs: 1
  clip_range: 0.2
  clip_range_vf: null
  target_kl: null
  use_sde: false
  sde_sample_freq: -1
policy:
  name: per_cell
  optimizer: null
  optimizer_kwargs: {}
  ortho_init: null
  log_std_init: null
  net_arch:
  - 4
  value_units: 4
  tile_channels: declared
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
  level_features:
    name: level_features
    window: 1
    paths: true
    budget: true
    routes: false
    neighbours: false
    positions: true
  normalize:
    name: normalize
    observations: false
    rewards: false
    reward_scale: 0.1
    gamma: 0.7
    clip: 10.0
  render_monitor:
    name: render_monitor
    gif_seconds: 60.0
    window: false
# End of the config.
