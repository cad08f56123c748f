name: batched
n_envs: 64
threads: null
