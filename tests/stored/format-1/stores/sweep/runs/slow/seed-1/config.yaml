task: forecast
seed: 1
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
  source: stores.csv
  lookback: 8
  horizon: 3
  targets:
  - y
  past: []
  future:
  - promotion
  calendar: false
  time2vec: 0
  split: standard
  text_file: null
  text_column: null
  text_time: null
  text_delay: null
model:
  name: dlinear
  kernel: 3
train:
  epochs: 6
  patience: 6
  batch_size: 16
  steps_per_epoch: null
  validation_windows: null
  shuffle: true
  loss: mae
  monitor: mse
  learning_rate: 0.001
  schedule: exponential
  decay: 0.95
  half_period: 50
  least_rate: 1.0e-06
  weight_decay: 0.0
  clip: null
  average: 0.0
  accumulate: 1
  precision: float32
  profile: false
  checkpoint_seconds: 0.0
refit: false
