checkpoint: latest
seed: 1
device: cpu
deterministic: null
count: 16
out: null
