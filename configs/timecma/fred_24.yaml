data: {source: fred-md, lookback: 36, horizon: 24}
model: {name: timecma, width: 32, dropout: 0.1, prompt: {style: rolling}}
train: {batch_size: 16, learning_rate: 1e-3, loss: mae, schedule: cosine, half_period: 16, weight_decay: 1e-3, clip: 5, average: 1, epochs: 16, patience: 5}
