# To save time: three of GPT-2's blocks, not six, and three epochs of 40 steps, not ten of 138.
base: gpt4mts/gdelt
seeds: [0, 1, 2]
overrides: {model.layers: 3, train.epochs: 3, train.steps_per_epoch: 40, train.validation_windows: 256}
variants:
  text: {}
  no text: {model.text: none}
  shuffled text: {model.text: shuffled}
  untrained gpt2: {model.random_weights: true}
