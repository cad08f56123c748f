# Submitit's launcher, set so that a job which is pre-empted or runs out of time comes back.
defaults:
  - submitit_slurm

timeout_min: 240
cpus_per_task: 2
signal_delay_s: 120
max_num_timeout: 100
additional_parameters:
  requeue: true
