"""Forecasting, classification and anomaly detection, each with its task, defaults, loss and predictor."""
