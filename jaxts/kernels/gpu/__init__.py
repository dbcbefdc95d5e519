"""Implementations for a GPU."""
