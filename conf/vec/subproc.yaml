name: subproc
n_envs: 4
timeout: 120
