base: base.yaml
seeds: [0, 1]
variants:
  slow: {train.learning_rate: 0.001}
  fast: {train.learning_rate: 0.01}
