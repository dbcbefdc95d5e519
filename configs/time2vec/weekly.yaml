# Without `clock`, no sine starts at the answer: the periods must be learned.
task: classify
data: {source: weekly}
model: {name: time2vec, periodic: 64, clock: false}
train: {batch_size: 256, steps_per_epoch: 100, epochs: 20, patience: 20, learning_rate: 0.02, decay: 0.9}
