data: {source: etth1, lookback: 336, horizon: 168}
model: {name: btsf, width: 32, bins: 7}
