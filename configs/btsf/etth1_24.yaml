data: {source: etth1, lookback: 48, horizon: 24}
model: {name: btsf}
