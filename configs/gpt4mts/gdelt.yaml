# The authors' settings. A batch is 16 windows of three channels, where theirs is 16 single channels.
data: {source: gdelt, id: EventRootCode, text: summary, lookback: 15, horizon: 7}
model: {name: gpt4mts, patch: 8, stride: 4, layers: 6}
train: {batch_size: 16, loss: mse, learning_rate: 1e-3, decay: 1, epochs: 10, patience: 3}
