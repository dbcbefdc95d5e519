data: {source: etth1, lookback: 96, horizon: 48}
model: {name: btsf}
