"""A sweep's runs as tables and a plot."""
