data: {source: etth2, lookback: 48, horizon: 24}
model: {name: scinet, expansion: 4, levels: 3, dropout: 0.5, start: linear}
train: {batch_size: 32, learning_rate: 2e-3, loss: mae, average: 1, epochs: 20, patience: 3}
