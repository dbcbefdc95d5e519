data: {source: etth1, lookback: 736, horizon: 720}
model: {name: scinet, expansion: 1, levels: 3, dropout: 0.5, start: linear}
train: {batch_size: 32, learning_rate: 5e-5, loss: mse, steps_per_epoch: 100, average: 1, epochs: 20, patience: 3}
