"""The series that the built-in cases train on."""

import numpy as np

ROW_COUNT = 14_400


def generate_values(channels: int, row_count: int = ROW_COUNT) -> np.ndarray:
    """Return [row_count, channels] of noisy sine waves with a period of 24 rows and about unit variance."""
    generator = np.random.default_rng(0)
    phases = generator.uniform(0, 7, channels)
    waves = np.sin(2 * np.pi * np.arange(row_count)[:, None] / 24 + phases)
    noise = generator.normal(0, 0.7, (row_count, channels))
    return (waves + noise).astype(np.float32)


def count_validation_windows(row_count: int, horizon: int) -> int:
    """Return the number of windows in the validation part, which is a tenth of `row_count` rows."""
    return row_count // 10 - horizon + 1
