"""Small labeled series, and the file formats that hold them."""

import numpy as np
import pandas as pd

SMALL_BTSF_OVERRIDES = ["model.width=8", "model.blocks=1", "model.loops=1", "train.epochs=2", "train.steps_per_epoch=4"]


def make_labeled_series(count=24, seed=0, lengths=(20, 33), channels=2):
    """Return `count` noisy sine series of shape [steps, channels], and their labels, "slow" or "fast"."""
    random = np.random.default_rng(seed)
    labels = ["slow", "fast"] * (count // 2)
    series = []
    for label in labels:
        angular_frequency = 0.5 if label == "slow" else 2
        steps = np.arange(random.integers(*lengths))[:, None] + random.uniform(0, 12, channels)
        noise = random.normal(0, 0.1, steps.shape)
        series.append((np.sin(steps * angular_frequency) + noise).round(3))
    return series, labels


def format_ts_file(series, labels):
    """Return the content of a .ts file with `series` and their `labels`."""
    class_names = " ".join(sorted(set(labels)))
    lines = ["# A comment", "@problemName Rhythms", f"@classLabel true {class_names}", "@data"]
    for values, label in zip(series, labels, strict=False):
        fields = [",".join(map(str, channel)).replace("nan", "?") for channel in values.T]
        lines.append(f"{':'.join(fields)}:{label}")
    return "\n".join(lines) + "\n"


def make_long_table(series, labels):
    """Return a table with one row for each step of each of `series`."""
    frames = [
        pd.DataFrame(values).add_prefix("c").assign(unique_id=f"s{index}", ds=range(len(values)), label=label)
        for index, (values, label) in enumerate(zip(series, labels, strict=True))
    ]
    return pd.concat(frames, ignore_index=True)
