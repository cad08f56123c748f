seed: 0
device: cpu
resume: null
init_from: null
trust_zip: false
import_paths: []
train:
  steps: 192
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
  final_episodes: 8
  deterministic: true
  opponent: null
  metric: success
  max_steps: 40
  seed: 0
algo:
  name: ppo
  learning_rate:
    start: 0.0033
    end: 0.0
    shape: linear
  gamma: 0.99
  n_steps: 16
  gae_lambda: 0.36
  ent_coef: 0.069
  vf_coef: 0.5
  max_grad_norm: 0.5
  normalize_advantage: true
  batch_size: 32
  n_epochs: 1
  clip_range: 0.2
  clip_range_vf: null
  target_kl: null
policy:
  name: mlp
  net_arch:
  - 8
  activation: relu
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: pcgrl
  problem: zelda
  representation: narrow
  width: null
  height: null
  change_percentage: 0.2
  random_tile: null
  warp: null
  inverted_settling: false
  random_start: true
  timeouts_terminate: false
  parameters: {}
  weights: {}
  probabilities: {}
logger: {}
wrappers:
  budget_mix:
    name: budget_mix
    change_percentages:
    - 0.2
    - 1.0
  level_features:
    name: level_features
    window: 3
    paths: true
    budget: true
  normalize:
    name: normalize
    observations: true
    rewards: false
    reward_scale: 0.1
    gamma: 0.99
    clip: 10.0
  render_monitor:
    name: render_monitor
    gif_seconds: null
    window: false
