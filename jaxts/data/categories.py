"""Categorical covariates, as one indicator channel for each category."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxts.data.config import DataConfig
from jaxts.data.messages import UNSEEN_NOTE_PREFIX, format_names, quote_cell
from jaxts.data.panel import Panel
from jaxts.data.readers import limits
from jaxts.data.readers.vocabulary import normalize_label, normalize_name
from jaxts.errors import JaxtsError

_MAX_CATEGORY_COUNT = 64
_MAX_NAMED_CATEGORIES = 8

Categories = Mapping[str, tuple[str, ...]]


def find_categories(panel: Panel, config: DataConfig) -> dict[str, tuple[str, ...]]:
    """Return the commonest categories of each text column that is a covariate, in the rows that have a target.

    Raises:
        JaxtsError: If such a column has none.
    """
    names = [name for name in panel.text if config.get_column_role(name) == "covariate"]
    if not names:
        return {}
    is_target = [config.get_column_role(name) == "target" for name in panel.channels]
    has_target = ~np.isnan(panel.values[:, is_target]).all(1) if any(is_target) else slice(None)
    categories = {}
    for name in names:
        indices, labels = _factorize_labels(panel.text[name][has_target])
        counts = pd.Series(np.bincount(indices), labels).drop("", errors="ignore").sort_index()
        if counts.empty:
            raise JaxtsError(f"The covariate {quote_cell(name)} is empty in every row with a target. Leave it out.")
        categories[name] = tuple(sorted(counts.nlargest(_MAX_CATEGORY_COUNT).index))
    return categories


def list_category_channels(name: str, categories: Categories) -> tuple[str, ...]:
    """Return the names of the channels of the column `name`, such as "weather=rain"."""
    return tuple(f"{name}={category}" for category in categories[name])


def add_category_channels(panel: Panel, categories: Categories) -> Panel:
    """Return `panel` followed by the channels of `categories`. A cell that is empty or unknown is 0 in all of them.

    Raises:
        JaxtsError: If `panel` lacks one of the columns, or would be too large.
    """
    if not categories:
        return panel
    limits.check_shape(len(panel.values), len(panel.channels) + sum(map(len, categories.values())))
    columns = {normalize_name(name): cells for name, cells in panel.text.items()} | dict(panel.text)
    values = [panel.values]
    channels = list(panel.channels)
    notes = list(panel.notes)
    for name, known_labels in categories.items():
        cells = columns.get(name, columns.get(normalize_name(name)))
        if cells is None:
            raise JaxtsError(f"The data has no column {quote_cell(name)}, which the model reads as a covariate.")
        indices, labels = _factorize_labels(cells)
        values.append((labels[:, None] == np.array(known_labels, object))[indices])
        channels += list_category_channels(name, categories)
        if unknown_labels := sorted(set(labels) - {"", *known_labels}):
            qualifier = f" among the {_MAX_CATEGORY_COUNT} commonest" * (len(known_labels) == _MAX_CATEGORY_COUNT)
            names = format_names(unknown_labels, _MAX_NAMED_CATEGORIES)
            notes.append(f"{UNSEEN_NOTE_PREFIX}{qualifier}, so without an effect: {names} in {quote_cell(name)}.")
    conventions = panel.conventions.model_copy(update={"categories": dict(categories)})
    return replace(
        panel, values=np.hstack(values), channels=tuple(channels), notes=tuple(notes), conventions=conventions
    )


def _factorize_labels(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's index among the distinct labels, which ignore case."""
    cell_indices, distinct_cells = pd.factorize(cells)
    label_indices, labels = pd.factorize(np.array([normalize_label(cell) for cell in distinct_cells], object))
    return label_indices[cell_indices], labels
