data: {source: etth2, lookback: 336, horizon: 336}
model: {name: scinet, expansion: 2, levels: 3, dropout: 0.5, independent: true, start: linear}
train: {batch_size: 32, learning_rate: 2e-4, loss: huber, steps_per_epoch: 100, average: 1, epochs: 20, patience: 3}
