"""Reading the training and the test series of a classification run."""

from jaxts.data.event_datasets import NAMED_EVENTS
from jaxts.data.messages import quote_cell
from jaxts.data.readers.labeled import match_labels
from jaxts.data.series_dataset import SeriesDataset
from jaxts.data.train_test_files import Frames, prefix_errors
from jaxts.errors import JaxtsError
from jaxts.models.classifiers import SupportsEventTimes
from jaxts.tasks.classification.config import ClassificationConfig
from jaxts.tasks.classification.predictor import align_cases

_MAX_CLASSES = 1000


def read_labeled_cases(
    config: ClassificationConfig, frames: Frames
) -> tuple[SeriesDataset, SeriesDataset, tuple[str, ...]]:
    """Return the training cases, the test cases and the class names. `frames` take the place of the files."""
    data = config.data
    reads_events = isinstance(config.model, SupportsEventTimes)
    if data.source in NAMED_EVENTS:
        if not reads_events or data.test:
            raise JaxtsError(
                f"{data.source} is events with their own test part. Choose model.name=lstm, and no data.test."
            )
        training, test = NAMED_EVENTS[data.source].load()
        return training, test, _list_class_names(training)
    training_source, test_source = data.get_sources(frames)
    training = data.read_series(training_source, reads_events)
    test = data.read_series(test_source, reads_events, training.conventions)
    with prefix_errors(training_source):
        class_names = _list_class_names(training)
    with prefix_errors(test_source):
        test = align_cases(test, training.channels, training.is_dated, training.step)
        match_labels(test, class_names)
    return training, test, class_names


def _list_class_names(cases: SeriesDataset) -> tuple[str, ...]:
    names = sorted(set(cases.labels), key=lambda name: (len(name) * name.isdigit(), name))
    if names == [""]:
        raise JaxtsError("It has no labels. Name the column of classes label, or set label to it.")
    if "" in names:
        index = list(cases.labels).index("")
        raise JaxtsError(
            f"The series {quote_cell(cases.ids[index])}, from row {cases.row_numbers[index]}, has no label. "
            "Give it one."
        )
    if len(names) == 1:
        raise JaxtsError(f"Every series is of the class {quote_cell(names[0])}. Give at least two classes.")
    if len(names) > _MAX_CLASSES or len(names) == len(cases):
        raise JaxtsError(
            f"Its {len(cases):,} series have {len(names):,} classes. Some class needs several series, and the limit "
            f"is {_MAX_CLASSES:,} classes. Check that the right column holds the labels."
        )
    return tuple(names)
