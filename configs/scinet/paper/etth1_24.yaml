# The authors' settings. Add model.instance_norm=true to come near their published errors.
data: {source: etth1, lookback: 48, horizon: 24}
model: {name: scinet, expansion: 4, levels: 3, dropout: 0.5, instance_norm: false}
train: {batch_size: 8, learning_rate: 3e-3, loss: mae, monitor: mae, decay: 0.95, epochs: 100, patience: 5}
