data: {source: etth1, lookback: 64, horizon: 24, targets: [OT]}
model: {name: scinet, expansion: 8, levels: 3, dropout: 0.25, start: linear}
train: {batch_size: 32, learning_rate: 2e-3, loss: huber, average: 1, epochs: 20, patience: 3}
