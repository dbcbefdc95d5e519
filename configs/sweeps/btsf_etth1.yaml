base: btsf/etth1_24
seeds: [0, 1, 2]
variants:
  full: {}
  one bilinear step: {model.loops: 0}
  temporal only: {model.fusion: temporal}
  spectral only: {model.fusion: spectral}
  sum: {model.fusion: sum}
  concatenation: {model.fusion: concatenate}
  slicing: {model.views: slicing}
  other variables as negatives: {model.negatives: variables}
