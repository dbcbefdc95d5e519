data: {source: los-loop, lookback: 12, horizon: 12}
model: {name: scinet, expansion: 1, levels: 2, dropout: 0.5, start: linear}
train: {batch_size: 32, learning_rate: 1e-3, loss: mae, average: 1, epochs: 20, patience: 3}
