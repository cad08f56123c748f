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
  name: dummy
  n_envs: 4
imitation:
  name: gail
  demos: /recorded/random.episodes
  action_repeat: null
  held_out: 0.0
  batch_size: 64
  learning_rate: 0.001
  epochs: 0
  cloning_weight: 0.0
  fade: 0.5
  reward_weight: 1.0
  game_reward_weight: 1.0
  net_arch:
  - 4
  use_actions: true
env:
  name: gymnasium
  id: CartPole-v1
  kwargs: {}
  wrappers: []
logger: {}
callbacks: {}
wrappers:
  lessons:
    name: lessons
    stages:
    - parameters:
        high: 0.01
      name: null
      score: steps
      reach: 64.0
      episodes: 100
    - parameters:
        high:
        - 0.01
        - 0.1
      name: null
      score: return
      reach: null
      episodes: 100
    whole_numbers: false
    evaluate: null
# End of the config.
