task: classify
data: {source: event-mnist}
model: {name: tlstm3, time: raw, width: 128, periodic: 64, gaps: false, clock: false, readout: last}
train: {batch_size: 128, learning_rate: 5e-3, epochs: 40, patience: 10, decay: 0.96}
