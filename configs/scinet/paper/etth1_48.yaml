# The authors' settings. Add model.instance_norm=true to come near their published errors.
data: {source: etth1, lookback: 96, horizon: 48}
model: {name: scinet, expansion: 4, levels: 3, dropout: 0.25, instance_norm: false}
train: {batch_size: 16, learning_rate: 9e-3, loss: mae, monitor: mae, decay: 0.95, epochs: 100, patience: 5}
