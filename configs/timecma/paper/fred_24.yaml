# The authors' settings, but for the checkpoint, which validation data chooses.
data: {source: fred-md, lookback: 36, horizon: 24}
model: {name: timecma, width: 64, encoder_layers: 3, decoder_layers: 3, dropout: 0.1, prompt: {digits: integer}}
train: {batch_size: 8, learning_rate: 1e-4, loss: mse, schedule: cosine, weight_decay: 1e-3, clip: 5, shuffle: false, epochs: 100, patience: 100}
