"""From `data.source` to a panel, its split and its scaling."""

import difflib
import hashlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.holidays import list_holiday_channels
from jaxts.data.categories import Categories, add_category_channels, find_categories, list_category_channels
from jaxts.data.config import FRAME, PREPARED_PREFIX, SYNTHETIC, DataConfig
from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.dataset_registry import NAMED_DATASETS
from jaxts.data.date_split import SplitRule, align_split
from jaxts.data.disruptions import repair_disruptions
from jaxts.data.frame_schema import DataSource, Frame
from jaxts.data.panel import SINGLE_SERIES_ID, Panel
from jaxts.data.panel_scaling import ScalingSample, TableScaling, compute_part_moments, fit_robust_scaling
from jaxts.data.readers import ReadOptions, read
from jaxts.data.scaling import Scaler
from jaxts.data.splits import HOLDOUT_FRACTION, TEST_FRACTION, TRAIN_FRACTION, Split
from jaxts.data.synthetic import make_synthetic_frame
from jaxts.errors import JaxtsError

if TYPE_CHECKING:
    from jaxts.data.streaming.stream import Stream


class Source(NamedTuple):
    """A panel with the columns in use: the targets, then `past` past-only covariates, then `future` known ones.

    Prepared data is a `stream`, and the panel a sample of it. `scaling` covers every series, also those not sampled.

    If there are disruptions, `panel` has those before the test part repaired, `refit_panel` all, and `raw_panel` none.
    """

    panel: Panel
    split: Split
    scaling: TableScaling
    past: int = 0
    future: int = 0
    stream: "Stream | None" = None
    refit_panel: Panel | None = None
    raw_panel: Panel | None = None

    def compute_hash(self) -> str:
        """Return a hash of the data, its split and the kind of its scaling."""
        suffix = (self.stream.catalog.digest if self.stream else "") + ("" if self.scaling.is_standard else "robust")
        panel_hash = hash_panel(self.panel, self.split)
        return hashlib.sha256((panel_hash + suffix).encode()).hexdigest() if suffix else panel_hash


def load_source(config: DataConfig, frame: Frame | Panel | None = None) -> Source:
    """Read `config.source`, or any `frame` instead. A named data set has its standard split, and any other 70/10/20."""
    if config.source.startswith(PREPARED_PREFIX):
        return _load_stream(config)
    panel = frame if isinstance(frame, Panel) else read_source(config.source if frame is None else frame, config)
    if config.static and panel.static is None:
        raise JaxtsError(f"data.static={list(config.static)} needs a table with those columns, and this has none.")
    panel = add_category_channels(panel, find_categories(panel, config))
    targets, past, future = _assign_roles(panel.channels, panel.calendar, config, panel.conventions.categories)
    panel = select_channels(panel, targets + past + future)
    target_panel = panel.select_first_channels(len(targets))
    first_steps = panel.calendar.get_step_indices(panel.times[panel.bounds[:-1]])
    if config.split == "horizon":
        split = Split.from_horizon(target_panel, config.horizon)
        rule = SplitRule(1 - 2 * HOLDOUT_FRACTION, 1 - HOLDOUT_FRACTION, config.horizon)
    else:
        split, rule = build_standard_split(config.source, panel.bounds, target_panel.find_series_ends())
    split, split_notes = align_split(split, first_steps, rule, config.split_by, panel.calendar.is_dated)
    panel = replace(panel, notes=(*panel.notes, *split_notes))

    if config.has_standard_scaling:
        scaling = TableScaling.from_scaler(Scaler.from_moments(compute_part_moments(panel, split)[0]))
        return Source(panel, split, scaling, len(past), len(future))

    def fit_scaling(panel: Panel) -> TableScaling:
        sample = ScalingSample(panel, split, np.arange(len(panel.ids)))
        return fit_robust_scaling(compute_part_moments(panel, split), sample, len(targets), len(future))

    scored_panel = panel
    refit_panel = panel
    if config.repairs_disruptions:
        scored_panel = repair_disruptions(panel, len(targets), split.get_row_range("test")[0])
        refit_panel = repair_disruptions(panel, len(targets))
    scaling = fit_scaling(scored_panel)
    if scored_panel is refit_panel:
        return Source(panel, split, scaling, len(past), len(future))
    scaling = scaling._replace(refitted=fit_scaling(refit_panel).refitted)
    scored_panel = scored_panel if refit_panel is panel else replace(scored_panel, notes=refit_panel.notes)
    return Source(scored_panel, split, scaling, len(past), len(future), refit_panel=refit_panel, raw_panel=panel)


def build_standard_split(source: str, bounds: np.ndarray, ends: np.ndarray) -> tuple[Split, SplitRule]:
    """Return the standard split of each series by itself, and the rule by which several are split at common dates."""
    dataset = NAMED_DATASETS.get(source)
    test_fraction = dataset.test_fraction if dataset else TEST_FRACTION
    rule = SplitRule(TRAIN_FRACTION, 1 - test_fraction)
    if dataset and dataset.end_rows:
        return Split.from_end_rows(bounds, dataset.end_rows), rule
    return Split.from_fractions(bounds[:-1], ends, test_fraction=test_fraction), rule


def read_source(source: DataSource, options: ReadOptions, conventions: Conventions = NO_CONVENTIONS) -> Panel:
    """Return all the columns of a named data set, a file or a data frame."""
    if not isinstance(source, str | Path):
        return read(source, options, conventions)
    source = DataConfig(source=str(source)).source
    if source == FRAME:
        raise JaxtsError("This configuration was fitted to a DataFrame. Give its table as a file in data.source.")
    if source.startswith(PREPARED_PREFIX):
        raise JaxtsError("Prepared data can only be trained on. Give a table of the rows that you need.")
    if source == SYNTHETIC:
        panel = read(make_synthetic_frame(), ReadOptions(holidays=options.holidays))
        return replace(panel, notes=("The data is synthetic.",))
    if dataset := NAMED_DATASETS.get(source):
        # Published scores are over the values as they are.
        missing_codes = options.missing or ("none",)
        published_options = options.model_copy(update={"missing": missing_codes, "absent": options.absent or "missing"})
        panel = read(dataset.fetch_file(), published_options)
        return _convert_series_to_channels(panel) if dataset.series_are_channels else panel
    if not (path := Path(source)).suffix and not path.exists():
        names = ", ".join([*NAMED_DATASETS, SYNTHETIC])
        raise JaxtsError(f"{path.name!r} is neither a file nor a named data set. Give a path or one of: {names}.")
    return read(source, options, conventions)


def find_channels(channels: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `channels` that `names` mean. A name may differ in case, or be several with commas between."""
    exact_names = set(channels)
    selected: list[str] = []
    for name in names:
        folded_name = name.strip().casefold()
        matches = (
            [name] if name in exact_names else [channel for channel in channels if channel.casefold() == folded_name]
        )
        if not matches and "," in name:
            selected += find_channels(channels, tuple(name.split(",")))
        elif len(matches) == 1:
            selected += matches
        else:
            nearest_names = ", ".join(difflib.get_close_matches(name, channels, 8, cutoff=0))
            raise JaxtsError(f"The data has no numeric column {name!r}. The nearest are: {nearest_names}.")
    return tuple(dict.fromkeys(selected))


def select_channels(panel: Panel, names: tuple[str, ...]) -> Panel:
    """Return the channels `names` of `panel`, in that order and with that spelling."""
    if names == panel.channels:
        return panel
    indices = {name: index for index, name in enumerate(panel.channels)}
    columns = [indices[name if name in indices else find_channels(panel.channels, (name,))[0]] for name in names]
    return replace(panel, values=panel.values[:, columns], channels=names)


def hash_panel(panel: Panel, split: Split) -> str:
    """Return a hash of the data as it was read, which does not depend on how its file is spelled."""
    digest = hashlib.sha256(json.dumps([panel.channels, panel.ids, panel.calendar.alias]).encode())
    values = np.where(np.isnan(panel.values), np.nan, panel.values)
    for array in (values, panel.calendar.get_step_indices(panel.times), panel.bounds, split.edges):
        digest.update(np.ascontiguousarray(array).data)
    if panel.static is not None:
        digest.update(panel.static.tobytes())
    if panel.known_text is not None:
        digest.update(json.dumps(panel.known_text.tolist()).encode())
    return digest.hexdigest()


def _load_stream(config: DataConfig) -> Source:
    """Prepared data keeps the split that it was prepared with."""
    from jaxts.data.streaming.stream import Stream

    if config.text or config.text_file:
        raise JaxtsError("Prepared data has no text. Give the table itself as data.source, or leave the text out.")
    if config.static:
        raise JaxtsError(
            "Prepared data has no static columns. Give the table as data.source, or leave data.static out."
        )
    stream = Stream(config.source.removeprefix(PREPARED_PREFIX))
    applied_options = {
        name: getattr(stream.catalog.conventions, name) or value for name, value in ReadOptions.format_1_values.items()
    }
    for name, field in ReadOptions.model_fields.items():
        if (value := getattr(config, name)) not in (field.default, applied_options.get(name)):
            raise JaxtsError(
                f"data.{name}={value!r} cannot be applied to data.source={config.source!r}, which is already parsed. "
                f"Pass --{name.replace('_', '-')} to `jaxts data prepare`."
            )
    stream.catalog.require_split(config.split_by)
    targets, past, future = _assign_roles(stream.catalog.channels, stream.catalog.calendar, config, {})
    stream.select_channels(targets + past + future)
    panel, split = stream.read_sample(config.lookback, config.horizon)
    part_moments = stream.get_part_moments()
    if part_moments is None:
        if config.scaling == "robust":
            raise JaxtsError(f"data.scaling=robust needs statistics that {config.source} lacks. Prepare it again.")
        scaling = TableScaling.from_scaler(stream.scaler)
    elif config.scaling == "standard":
        scaling = TableScaling.from_scaler(Scaler.from_moments(part_moments[0]))
    else:
        sample = ScalingSample(panel, split, stream.get_series_indices(panel))
        scaling = fit_robust_scaling(part_moments, sample, len(targets), len(future))
    return Source(panel, split, scaling, len(past), len(future), stream)


def list_column_roles(panel: Panel, config: DataConfig) -> tuple[tuple[str, ...], ...]:
    """Return the targets of a `panel` as it was read, its past-only columns and its known ones, numeric or text."""
    return _assign_roles(panel.channels, panel.calendar, config, {}, tuple(panel.text))


def _assign_roles(
    channels: tuple[str, ...],
    calendar: Calendar,
    config: DataConfig,
    categories: Categories,
    text_columns: tuple[str, ...] = (),
) -> tuple[tuple[str, ...], ...]:
    """Return the targets, the past-only covariates, and the known ones, which include any holidays."""

    def find_covariates(names: tuple[str, ...]) -> tuple[str, ...]:
        columns = find_channels((*channels, *categories, *text_columns), names)
        groups = (list_category_channels(name, categories) if name in categories else (name,) for name in columns)
        return tuple(channel for group in groups for channel in group)

    past = find_covariates(config.past)
    future = find_covariates(config.future)
    targets = find_channels(channels, config.targets)
    future = tuple(dict.fromkeys(future + list_holiday_channels(calendar)))
    targets = targets or tuple(name for name in channels if name not in past + future)
    if repeated_names := [name for name, count in Counter(targets + past + future).items() if count > 1]:
        raise JaxtsError(f"Column {repeated_names[0]!r} has two roles. Make it a target, or past-only, or known ahead.")
    if not targets:
        raise JaxtsError("Every numeric column is a covariate. Leave at least one to forecast.")
    return targets, past, future


def _convert_series_to_channels(panel: Panel) -> Panel:
    row_count = int(panel.bounds[1])
    values = np.ascontiguousarray(panel.values[:, 0].reshape(-1, row_count).T)
    channel_panel = Panel(
        values, panel.ids, (SINGLE_SERIES_ID,), panel.bounds[:2], panel.times[:row_count], panel.calendar
    )
    return channel_panel.add_holiday_channels()
