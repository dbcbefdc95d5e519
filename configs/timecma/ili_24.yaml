data: {source: ili, lookback: 36, horizon: 24}
model: {name: timecma, width: 64, dropout: 0.1, prompt: {digits: integer}}
train: {batch_size: 16, learning_rate: 1e-3, loss: mae, schedule: cosine, half_period: 30, weight_decay: 1e-3, clip: 5, average: 1, epochs: 30, patience: 5}
