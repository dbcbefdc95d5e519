"""Default forecasts on real tables, beside NeuralForecast. Run `python -m benchmarks.tables --help`."""
