# The settings that most often matter to PPO.
trials: 40
parallel: null
pruner: median
random_trials: 8
seed: 0
space:
  algo.learning_rate: {low: 1.0e-4, high: 1.0e-2, log: true}
  algo.gamma: [0.5, 0.8, 0.9, 0.97, 0.99, 0.997]
  algo.gae_lambda: {low: 0.5, high: 1.0}
  algo.ent_coef: {low: 1.0e-4, high: 0.1, log: true}
  algo.n_epochs: [1, 2, 4, 10]
  policy.net_arch: [[64, 64], [128, 128], [256, 256]]
