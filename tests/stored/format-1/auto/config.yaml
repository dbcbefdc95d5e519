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
  source: table.csv
  lookback: 14
  horizon: 4
  targets: []
  past:
  - c2
  future: []
  calendar: true
  split: horizon
model:
  name: auto
  scinet:
    name: scinet
    expansion: 2.0
    levels: 1
    stacks: 1
    kernel: 5
    groups: 1
    dropout: 0.5
    instance_norm: true
    keep: 0
    interaction: true
    shared_filters: false
    residual: true
    decoder: true
    signs: +-
    independent: false
    start: linear
    ridge:
      strength: 3.0
      towards: mean
  mlp:
    name: mlp
    width: 8
    layers: 2
    dropout: 0.1
    ridge:
      strength: 3.0
      towards: mean
  linear:
    name: linear
    ridge:
      strength: 3.0
      towards: mean
train:
  epochs: 3
  patience: 3
  batch_size: 32
  steps_per_epoch: 200
  validation_windows: 4096
  shuffle: true
  loss: mae
  monitor: mae
  learning_rate: 0.01
  schedule: exponential
  decay: 0.95
  half_period: 50
  least_rate: 1.0e-06
  weight_decay: 0.0
  clip: 1.0
  average: 1.0
  checkpoint_seconds: 30.0
refit: true
