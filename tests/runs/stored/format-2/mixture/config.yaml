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
  name: ppo
  learning_rate: 0.01
  gamma: 0.99
  n_steps: 8
  gae_lambda: 0.95
  ent_coef: 0.0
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
  level_features:
    name: level_features
    window: 5
    paths: false
    budget: false
    routes: false
    neighbours: false
    positions: true
  max_step:
    name: max_step
    steps: 3
  conditional_reward:
    name: conditional_reward
    controls:
    - path-length
    targets: {}
    show: sign
    tolerance: {}
    unplayable_loss: 0.0
    success: targets
    inverted_ranges: false
    lagging_view: false
  pocket_cost:
    name: pocket_cost
    cost: 0.5
    most_cells: null
  own_levels:
    name: own_levels
    folder: levels
    share: 0.75
    strength: 0.3
  alp_gmm:
    name: alp_gmm
    box: {}
    whole_numbers: false
    unseen: false
    score: null
    refit_every: 10
    refit_steps: 0
    fit_size: 250
    history: 2000
    uniform_share: 0.2
    rescale: true
# End of the config.
