# @package wrappers.alp_gmm
name: alp_gmm
box: {}
whole_numbers: false
score: null
refit_every: 250
refit_steps: 100_000
fit_size: 250
history: 2000
uniform_share: 0.2
rescale: true
