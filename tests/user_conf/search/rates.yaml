space:
  algo:
    learning_rate: [0.0, 0.01, 1.0e+30]
