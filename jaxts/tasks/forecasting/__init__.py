"""Forecasting a table."""
