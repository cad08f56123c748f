# The settings of binary_wide.
trials: 8
pruner: none
random_trials: 4
space:
  algo.learning_rate.start: {low: 2.0e-3, high: 1.2e-2, log: true}
  algo.gamma: [0.5, 0.7, 0.8, 0.9]
  algo.gae_lambda: {low: 0.5, high: 1.0}
  algo.ent_coef: {low: 3.0e-3, high: 0.1, log: true}
  env.weights.regions: [3, 5, 8]
