name: null
algo: null
agents: 16
out: null
