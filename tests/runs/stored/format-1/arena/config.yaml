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
  opponent: random
  metric: null
  max_steps: 12
  seed: 0
algo:
  name: ppo
  learning_rate:
    start: 0.001
    end: 0.0
    shape: linear
  gamma: 0.97
  n_steps: 8
  gae_lambda: 0.9
  ent_coef: 0.01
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
  activation: tanh
vec:
  name: batched
  n_envs: 64
  threads: null
env:
  name: godot
  executable: null
  instances: 1
  port: null
  window: false
  train: null
  others: {}
  connect_timeout: null
  timeout: 60.0
  relaunches: 3
  project: example:arena
  scene: null
  godot: null
  speedup: null
  action_repeat: null
  arguments: {}
  action_order: declared
logger: {}
wrappers: {}
