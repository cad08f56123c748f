defaults:
  - _self_
  # These come before env, which chooses its own defaults for them.
  - vec: dummy
  - wrappers: []
  - algo: ppo
  - env: pcgrl
  - policy: mlp
  - imitation: none
  - exploration: none
  - callbacks: []
  - logger: [wandb]
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
device: auto
resume: null
init_from: null
checkpoint: latest
trust_zip: false
trust_run: false
code: null
incidental: []
path_keys: []
import_paths: []
output_dirs: {}
from_env: {}

train:
  steps: 1_000_000
  minutes: null
  until: {}
  threads: null
  fast_path: true
  log_every: 1000
  checkpoint_seconds: 30
  keep_every: null
  ignore_masks: false
  inexact_resume: false
  handles_idle_slots: false

versus:
  opponents: []
  team_size: 1
  pool_size: 8
  pool_every: 100_000

eval:
  every: 100_000
  episodes: null
  final_episodes: null
  deterministic: false
  opponent: null
  metric: null
  max_steps: 100_000
  seed: 0
  sets: {}

hydra:
  output_subdir: null
  run:
    dir: runs/${oc.select:hydra.runtime.choices.experiment,custom}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: runs/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
