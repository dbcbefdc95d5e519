data: {source: etth2, lookback: 96, horizon: 48}
model: {name: scinet, expansion: 4, levels: 3, dropout: 0.5, start: linear}
train: {batch_size: 32, learning_rate: 7e-4, loss: mae, steps_per_epoch: 50, average: 1, epochs: 20, patience: 3}
