# The paper's ablations and prompts, then controls. To save time, training ends after 12 epochs, not 30.
base: timecma/ili_24
seeds: [0, 1, 2, 3, 4]
overrides: {train.epochs: 12, train.half_period: 12, train.patience: 4}
show: [Channels]
variants:
  full: {}
  concatenation: {model.fusion: concatenate}
  no language model: {model.fusion: none}
  no series encoder: {model.series_encoder: false}
  no prompt encoder: {model.prompt_encoder: false}
  no decoder: {model.decoder_layers: 0}
  residual path alone: {model.fusion: residual}
  constant embedding: {model.control: constant}
  shuffled embeddings: {model.control: shuffled}
  untrained gpt2: {model.prompt.random_weights: true}
  standardised: {model.standardise: true}
  standardised and shuffled: {model.standardise: true, model.control: shuffled}
  prompt ending in the interval: {model.prompt.ending: interval}
  prompt asking for a forecast: {model.prompt.ending: forecast}
  prompt ending in the mean: {model.prompt.ending: mean}
  prompt ending in the length: {model.prompt.ending: length}
