name: dummy
n_envs: 8
