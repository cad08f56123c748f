trust_zip: false
trust_run: false
code: null
seed: 0
device: cpu
resume: null
init_from: null
incidental: []
path_keys: []
output_dirs: {}
from_env: {}
train:
  steps: 128
  minutes: null
  until: {}
  threads: 1
  log_every: 1
  checkpoint_seconds: 30.0
  ignore_masks: false
  inexact_resume: false
  handles_idle_slots: false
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
  metric: null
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
  mlagents_loss: false
  time_horizon: null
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
  net_arch:
  - 4
  activation: tanh
vec:
  name: dummy
  n_envs: 4
env:
  wrappers: []
  _target_: stored_parts.Dial
logger: {}
callbacks: {}
wrappers:
  normalize:
    name: normalize
    observations: true
    pictures: true
    rewards: true
    reward_scale: 1.0
    gamma: 0.99
    clip: 10.0
    raw_replay: true
  by_class:
    _target_: stored_parts.GrowingBonus
  by_function:
    _target_: stored_parts.growing_bonus
import_paths:
- /project/tests/runs/stored/modules
