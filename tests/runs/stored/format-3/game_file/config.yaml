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
  episodes: 32
  final_episodes: 4
  deterministic: true
  opponent: null
  metric: success
  max_steps: 12
  seed: 0
algo:
  name: maskable_ppo
  learning_rate: 0.01
  gamma: 0.95
  n_steps: 8
  gae_lambda: 0.6
  ent_coef: 0.03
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
  activation: relu
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: pcgrl
  problem: ./game_copy/game.yaml
  representation: repair
  width: null
  height: null
  change_percentage: 0.2
  steps_per_cell: null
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
  render_monitor:
    name: render_monitor
    gif_seconds: 60.0
    window: false
import_paths: []
