# The authors' settings. Add model.instance_norm=true to come near their published errors.
data: {source: etth1, lookback: 736, horizon: 720}
model: {name: scinet, expansion: 1, levels: 5, dropout: 0.5, instance_norm: false}
train: {batch_size: 256, learning_rate: 5e-5, loss: mae, monitor: mae, decay: 0.95, epochs: 100, patience: 5}
