checkpoint: latest
seed: 1
device: cpu
deterministic: null
episodes: 100
baseline: true
out: null
