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
  opponents:
  - current
  - pool
  team_size: 1
  pool_size: 8
  pool_every: 64
eval:
  every: 0
  episodes: 1000
  final_episodes: 4
  deterministic: true
  opponent: greedy
  metric: null
  max_steps: 12
  seed: 0
algo:
  name: maskable_ppo
  learning_rate: 0.01
  gamma: 1.0
  n_steps: 8
  gae_lambda: 0.8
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
  activation: relu
vec:
  name: batched
  n_envs: 4
  threads: null
env:
  name: duel
  score_weight: 0.1
  step_cost: 0.0
  win_bonus: 1.0
logger: {}
callbacks: {}
wrappers:
  render_monitor:
    name: render_monitor
    gif_seconds: 60.0
    window: false
# End of the config.
