"""Implementations for a CPU. docs/speed.md says what each one gains."""
