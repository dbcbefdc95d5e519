# The authors' settings, but for the checkpoint, which validation data chooses.
data: {source: ili, lookback: 36, horizon: 60}
model: {name: timecma, width: 32, encoder_layers: 1, decoder_layers: 1, dropout: 0.1, prompt: {digits: integer}}
train: {batch_size: 16, learning_rate: 1e-4, loss: mse, schedule: cosine, weight_decay: 1e-3, clip: 5, shuffle: false, epochs: 100, patience: 100}
