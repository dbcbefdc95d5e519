task: forecast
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
  source: tfds:tfds/stores
  lookback: 8
  horizon: 3
  targets: []
  past:
  - visits
  future:
  - promotion
  calendar: true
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
  epochs: 3
  patience: 3
  batch_size: 32
  steps_per_epoch: 200
  validation_windows: 4096
  shuffle: true
  loss: mae
  monitor: mae
  learning_rate: 0.001
  schedule: exponential
  decay: 0.95
  half_period: 50
  least_rate: 1.0e-06
  weight_decay: 0.0
  clip: 1.0
  average: 1.0
  accumulate: 1
  precision: float32
  profile: false
  checkpoint_seconds: 30.0
refit: true
