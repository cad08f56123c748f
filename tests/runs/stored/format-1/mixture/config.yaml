seed: 0
device: cpu
resume: null
init_from: null
trust_zip: false
import_paths: []
train:
  steps: 128
  minutes: null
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
  learning_rate:
    start: 0.004
    end: 0.0
    shape: linear
  gamma: 0.9
  n_steps: 8
  gae_lambda: 0.8
  ent_coef:
    start: 0.15
    end: 0.02
    shape: linear
  vf_coef: 0.5
  max_grad_norm: 0.5
  normalize_advantage: true
  batch_size: 16
  n_epochs: 1
  clip_range: 0.2
  clip_range_vf: null
  target_kl: null
policy:
  name: mlp
  net_arch:
  - 4
  activation: relu
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: pcgrl
  problem: binary_ctrl
  representation: narrow
  width: null
  height: null
  change_percentage: 1.0
  random_tile: null
  warp: null
  inverted_settling: false
  random_start: true
  timeouts_terminate: false
  parameters: {}
  weights:
    regions: 3.0
  probabilities: {}
logger: {}
wrappers:
  level_features:
    name: level_features
    window: 5
    paths: true
    budget: true
  max_step:
    name: max_step
    steps: 1500
  conditional_reward:
    name: conditional_reward
    controls:
    - path-length
    targets: {}
    show: gap
    inverted_ranges: false
    lagging_view: false
  alp_gmm:
    name: alp_gmm
    box:
      path-length:
      - 4.0
      - 90.0
    whole_numbers: true
    refit_every: 250
    refit_steps: 500000
    fit_size: 250
    history: 2000
    uniform_share: 0.2
  normalize:
    name: normalize
    observations: false
    rewards: false
    reward_scale: 0.1
    gamma: 0.9
    clip: 10.0
  render_monitor:
    name: render_monitor
    gif_seconds: 60.0
    window: false
