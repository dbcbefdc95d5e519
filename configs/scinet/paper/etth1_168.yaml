# The authors' settings. Add model.instance_norm=true to come near their published errors.
data: {source: etth1, lookback: 336, horizon: 168}
model: {name: scinet, expansion: 4, levels: 3, dropout: 0.5, instance_norm: false}
train: {batch_size: 32, learning_rate: 5e-4, loss: mae, monitor: mae, decay: 0.95, epochs: 100, patience: 5}
