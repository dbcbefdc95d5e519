"""Variants times seeds, from a short YAML file to a table."""
