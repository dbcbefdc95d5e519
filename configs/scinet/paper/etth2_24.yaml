# The authors' settings. Add model.instance_norm=true to come near their published errors.
data: {source: etth2, lookback: 48, horizon: 24}
model: {name: scinet, expansion: 8, levels: 3, dropout: 0.25, instance_norm: false}
train: {batch_size: 16, learning_rate: 7e-3, loss: mae, monitor: mae, decay: 0.95, epochs: 100, patience: 5}
