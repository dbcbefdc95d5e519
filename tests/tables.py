"""Small tables, and models small enough to train on them in a moment."""

import jax
import numpy as np
import pandas as pd

from jaxts.runs.config import parse_config

TINY_CHRONOS = {"random_weights": True, "width": 16, "layers": 1, "heads": 2, "feedforward": 32, "context": 16}
TINY_SCINET = {"name": "scinet", "levels": 1, "expansion": 2}


def make_sine_frame(rows=300, channels=2, frequency="D", period=7, noise=0.1, seed=0, start="2021-01-04"):
    random = np.random.default_rng(seed)
    phase = 2 * np.pi * np.arange(rows)[:, None] / period + np.arange(channels)
    values = 10 * np.arange(1, channels + 1) + np.sin(phase) + random.normal(0, noise, (rows, channels))
    frame = pd.DataFrame(values).add_prefix("c")
    return frame.assign(date=pd.date_range(start, periods=rows, freq=frequency))[["date", *frame]]


def make_small_config(source="synthetic", *overrides, model=TINY_SCINET):
    keys = {
        "data": {"source": str(source), "lookback": 14, "horizon": 4},
        "model": model,
        "train": {"epochs": 3, "batch_size": 16, "learning_rate": 1e-2},
    }
    return parse_config(keys, overrides)


def get_small_model_keys(name, backbone):
    sizes = {
        "auto": {"scinet": TINY_SCINET},
        "scinet": TINY_SCINET,
        "chronos2": TINY_CHRONOS,
        "gpt4mts": {"backbone": backbone, "layers": 1, "dropout": 0},
        "btsf": {"width": 8, "blocks": 1, "loops": 1, "ridge": 0.01},
        "timecma": {"width": 16, "heads": 2, "feedforward": 16, "prompt": {"backbone": backbone, "style": "rolling"}},
    }
    return sizes.get(name, {}) | {"name": name}


def write_table(frame, path):
    frame.to_csv(path, index=False)
    return path


def assert_trees_equal(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    assert jax.tree.leaves(actual)
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def make_long_frame(values, start="2023-01-02"):
    """Return daily series named s0, s1 and so on, from the rows of `values`."""
    series_count, row_count = np.shape(values)
    return pd.DataFrame(
        {
            "unique_id": np.repeat([f"s{index}" for index in range(series_count)], row_count),
            "ds": np.tile(pd.date_range(start, periods=row_count), series_count),
            "y": np.ravel(values).astype(float),
        }
    )
