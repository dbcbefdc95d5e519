data: {source: etth2, lookback: 96, horizon: 96}
model: {name: timecma, width: 64, dropout: 0.3, prompt: {style: rolling, digits: integer}}
train: {batch_size: 32, learning_rate: 3e-4, loss: mae, schedule: cosine, half_period: 10, weight_decay: 1e-3, clip: 5, average: 1, epochs: 10, patience: 3}
