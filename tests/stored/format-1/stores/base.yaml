data: {source: stores.csv, lookback: 8, horizon: 3, targets: [y], future: [promotion]}
model: {name: dlinear, kernel: 3}
train: {epochs: 6, patience: 6, batch_size: 16, checkpoint_seconds: 0}
