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
  gamma: 0.995
  n_steps: 8
  gae_lambda: 0.8
  ent_coef:
    start: 0.06
    end: 0.01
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
  name: pcgrl
  problem: zelda
  representation: narrow
  width: 5
  height: 5
  change_percentage: 1.0
  random_tile: null
  warp: null
  inverted_settling: false
  random_start: true
  layout: rooms
  show_pins: true
  timeouts_terminate: false
  parameters: {}
  weights: {}
  probabilities:
    empty: 0.5
    solid: 0.4
  wrappers: []
logger: {}
callbacks: {}
wrappers:
  random_pins:
    name: random_pins
    share: 0.6
    unique_tiles: 0.5
    cells: 0.1
    outlines: 0.3
    shortest_side: 0.6
    evaluate: false
  level_features:
    name: level_features
    window: 1
    paths: true
    budget: false
    routes: true
    neighbours: false
    positions: false
  max_step:
    name: max_step
    steps: 1500
  conditional_reward:
    name: conditional_reward
    controls: []
    targets:
      enemies:
      - 2.0
      - 4.0
      nearest-enemy:
      - 4.0
      - null
      path-length:
      - 18.0
      - null
    show: sign
    tolerance: {}
    unplayable_loss: 1.0
    success: targets
    inverted_ranges: false
    lagging_view: false
  change_cost:
    name: change_cost
    cost: 0.3
    tiles:
    - solid
  success_bonus:
    name: success_bonus
    bonus: 15.0
  normalize:
    name: normalize
    observations: false
    rewards: false
    reward_scale: 0.1
    gamma: 0.995
    clip: 10.0
  render_monitor:
    name: render_monitor
    gif_seconds: 60.0
    window: false
# End of the config.
