out: null
metric: null
lower_is_better: false
