seed: 0
device: cpu
resume: null
init_from: null
trust_zip: false
import_paths: []
train:
  steps: 128
  minutes: 5.0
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
  episodes: 50
  final_episodes: 4
  deterministic: true
  opponent: null
  metric: return
  max_steps: 12
  seed: 0
algo:
  name: ppo
  learning_rate: 0.01
  gamma: 0.5
  n_steps: 8
  gae_lambda: 0.8
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  normalize_advantage: true
  batch_size: 16
  n_epochs: 1
  clip_range: 0.2
  clip_range_vf: null
  target_kl: null
policy:
  name: nca
  filters:
  - 2
  features: 4
  inertia: 0.1
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: pcgrl
  problem: binary_ctrl
  representation: cellular
  width: 5
  height: 5
  change_percentage: 1.0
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
  one_hot:
    name: one_hot
    split_binary: false
  conditional_reward:
    name: conditional_reward
    controls: []
    targets: {}
    show: sign
    inverted_ranges: false
    lagging_view: false
  normalize:
    name: normalize
    observations: false
    rewards: false
    reward_scale: 0.1
    gamma: 0.5
    clip: 10.0
  render_monitor:
    name: render_monitor
    gif_seconds: 60.0
    window: false
