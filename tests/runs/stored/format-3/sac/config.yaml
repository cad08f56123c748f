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
  name: sac
  learning_rate: 0.01
  gamma: 0.99
  buffer_size: 96
  learning_starts: 32
  batch_size: 8
  tau: 0.005
  train_freq: 1
  gradient_steps: 1
  use_sde: false
  sde_sample_freq: -1
  temperature: null
  initial_temperature: 1.0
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
  name: gymnasium
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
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
  max_step:
    name: max_step
    steps: 10
import_paths: []
