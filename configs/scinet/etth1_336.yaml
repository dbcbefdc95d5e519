data: {source: etth1, lookback: 336, horizon: 336}
model: {name: scinet, expansion: 1, levels: 3, dropout: 0.5, start: linear}
train: {batch_size: 64, learning_rate: 1e-5, loss: mse, steps_per_epoch: 50, average: 1, epochs: 20, patience: 3}
