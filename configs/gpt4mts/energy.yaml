# The reports quote prices from after their own end dates, so each counts only one step after its end.
data: {source: energy, targets: OT, text: energy-reports, lookback: 36, horizon: 12}
model: {name: gpt4mts, patch: 18, stride: 9, shortcut: true}
train: {loss: mse, average: 1}
