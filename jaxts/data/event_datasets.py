"""The event data sets of Time2Vec's paper, each as training and test cases."""

import gzip
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxts.data.dataset_registry import NamedDataset
from jaxts.data.series_dataset import SeriesDataset

_MNIST = "fgnt/mnist/ae608a02b796c9ee908c082585a5f006fe05258e/"
_HASHES = {
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
_IMAGE_HEADER_BYTES = 16
_LABEL_HEADER_BYTES = 8


class EventDataset(NamedTuple):
    """A named data set of events, and the function that returns its training and its test series."""

    description: str
    load: Callable[[], tuple[SeriesDataset, SeriesDataset]]


def _split_events(times: list[np.ndarray], labels: np.ndarray, train_count: int) -> tuple[SeriesDataset, SeriesDataset]:
    dataset = SeriesDataset.from_arrays([np.zeros((len(series_times), 0)) for series_times in times], labels)
    dataset = replace(dataset, times=np.concatenate(times, dtype=float))
    return dataset.select(np.arange(train_count)), dataset.select(np.arange(train_count, len(times)))


def _generate_weekly_events(time_scale: int) -> tuple[SeriesDataset, SeriesDataset]:
    days = np.arange(1, 366)
    return _split_events(
        list(time_scale * days[:, None]), np.where(days % 7, "other", "seventh"), int(0.75 * len(days))
    )


def _load_event_mnist() -> tuple[SeriesDataset, SeriesDataset]:
    paths = [NamedDataset("", f"mnist/{name}", _MNIST + name, digest).fetch_file() for name, digest in _HASHES.items()]
    images, labels = (np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8) for path in paths)
    times = [np.flatnonzero(image > 0.9 * 255) for image in images[_IMAGE_HEADER_BYTES:].reshape(-1, 28 * 28)]
    # The file's two halves come from different writers, so the parts are drawn from both.
    order = np.random.default_rng(0).permutation(len(times))
    return _split_events([times[index] for index in order], labels[_LABEL_HEADER_BYTES:][order].astype(str), 8000)


NAMED_EVENTS = {
    "weekly": EventDataset(
        "Days 1 to 365, labeled as multiples of 7 or not; the last quarter tests", partial(_generate_weekly_events, 1)
    ),
    "weekly-doubled": EventDataset("The same with every time doubled", partial(_generate_weekly_events, 2)),
    "event-mnist": EventDataset(
        "The positions of the bright pixels in MNIST's 10,000 test digits (LeCun, Cortes and Burges); 2,000 test",
        _load_event_mnist,
    ),
}
