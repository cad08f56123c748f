# The settings of the narrow PCGRL presets.
trials: 8
pruner: none
random_trials: 4
space:
  algo.learning_rate.start: {low: 1.5e-3, high: 1.2e-2, log: true}
  algo.gamma: [0.98, 0.99, 0.995, 0.998]
  algo.gae_lambda: {low: 0.2, high: 0.95}
  algo.ent_coef: {low: 2.0e-3, high: 0.2, log: true}
