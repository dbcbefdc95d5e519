data: {source: etth1, lookback: 96, horizon: 96}
model: {name: timecma, width: 64, dropout: 0.1, prompt: {style: rolling, digits: integer}}
train: {batch_size: 32, learning_rate: 5e-4, loss: mae, schedule: cosine, half_period: 10, weight_decay: 1e-3, clip: 5, average: 1, epochs: 10, patience: 3}
