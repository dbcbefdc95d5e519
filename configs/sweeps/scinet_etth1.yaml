# The paper's ablations. They start from random weights, as the paper does.
base: scinet/etth1_24
seeds: [0, 1, 2, 3, 4]
overrides: {model.start: random, model.entropy: true}
show: [Permutation entropy]
variants:
  full: {}
  no interaction: {model.interaction: false}
  shared filters: {model.shared_filters: true}
  no residual: {model.residual: false}
  no decoder: {model.decoder: false}
  both updates added: {model.signs: "++"}
  both updates subtracted: {model.signs: "--"}
  1 level: {model.levels: 1}
  2 levels: {model.levels: 2}
  4 levels: {model.levels: 4}
  2 stacks: {model.stacks: 2}
