# The authors' settings, but for the checkpoint, which validation data chooses.
data: {source: etth2, lookback: 96, horizon: 720}
model: {name: timecma, width: 64, encoder_layers: 2, decoder_layers: 2, dropout: 0.3, prompt: {digits: integer}}
train: {batch_size: 16, learning_rate: 1e-4, loss: mse, schedule: cosine, weight_decay: 1e-3, clip: 5, shuffle: false, epochs: 100, patience: 100}
