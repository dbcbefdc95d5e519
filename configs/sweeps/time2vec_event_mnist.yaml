# To save time, training ends after 5 epochs, not 40.
base: time2vec/event_mnist_lstm
seeds: [0, 1, 2]
overrides: {train.epochs: 5}
variants:
  sine: {}
  triangle: {model.activation: triangle}
  modulo: {model.activation: modulo}
  tanh: {model.activation: tanh}
  sigmoid: {model.activation: sigmoid}
  relu: {model.activation: relu}
  fixed even frequencies: {model.learned: false, model.frequencies: even}
  fixed transformer frequencies: {model.learned: false, model.frequencies: transformer}
  no linear term: {model.linear: false}
