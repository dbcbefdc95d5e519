"""Tables, series, splits, scaling and windows."""
