task: classify
seed: 0
data:
  time: null
  id: null
  text: []
  missing: []
  date_order: null
  decimal: null
  frequency: null
  sheet: null
  header: null
  encoding: null
  source: DataFrame
  test: DataFrame
  label: null
model:
  name: tlstm3
  periodic: 2
  activation: sin
  frequencies: logarithmic
  learned: true
  linear: true
  clock: true
  timing:
    origin: 1700025850.0
    unit: 96795.0
    length: 6.350053205227543
    span: 85.82295573118446
    periods:
    - 0.8928573
    - 0.2976401
    - 0.4459
    whole_steps: false
    dated: true
  width: 4
  time: time2vec
  gaps: true
  readout: mean
train:
  epochs: 1
  patience: 10
  batch_size: 32
  steps_per_epoch: 20
  validation_windows: null
  shuffle: true
  loss: mae
  monitor: mse
  learning_rate: 0.005
  schedule: exponential
  decay: 0.97
  half_period: 50
  least_rate: 1.0e-06
  weight_decay: 0.0
  clip: 1.0
  average: 0.0
  checkpoint_seconds: 30.0
