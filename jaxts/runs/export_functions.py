"""Each task's predictor as a pure function of one example, in the data's own units."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxts.data.calendars.features import convert_minutes_to_slots
from jaxts.data.scaling import Scaler
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.evaluation.calibration import PointForecasts
from jaxts.evaluation.distribution import parse_quantile
from jaxts.evaluation.error_scale import Histories, Support, compute_window_statistics, get_history_length
from jaxts.models.classifiers import SupportsEventTimes
from jaxts.models.distributions import get_head
from jaxts.runs.export import ExportFunction, InputSpec
from jaxts.runs.saved_models import Predictor
from jaxts.tasks.classification.predictor import ClassificationPredictor
from jaxts.tasks.detection.predictor import MAX_STANDARDIZED_VALUE, DetectionPredictor
from jaxts.tasks.forecasting.outputs import ModelOutputs
from jaxts.tasks.forecasting.predictor import ForecastPredictor
from jaxts.text.cache_population import skip_embedding

_SERIES_INPUT = InputSpec((), np.int32, "the index of the series in `series`")


def build_export_function(
    predictor: Predictor, length: int | None = None, quantiles: Sequence[float] = ()
) -> ExportFunction:
    """Return the function of `predictor`.

    Args:
        predictor: The model.
        length: The number of steps of a series, which a classifier requires.
        quantiles: The levels of the quantiles that a forecaster returns after its forecast, if any.
    """
    if isinstance(predictor, ForecastPredictor):
        return _build_forecaster(predictor, sorted(set(map(parse_quantile, quantiles))))
    if quantiles:
        raise JaxtsError(f"Only a forecaster has quantiles, and this is a run of `jaxts {predictor.config.task}`.")
    return (
        _build_detector(predictor)
        if isinstance(predictor, DetectionPredictor)
        else _build_classifier(predictor, length)
    )


def _build_forecaster(predictor: ForecastPredictor, quantiles: list[float]) -> ExportFunction:
    spec = predictor.spec
    recent = predictor.recent
    module_length = predictor.model.get_requirements(spec).input_length
    input_length = max(module_length, get_history_length(spec)) if quantiles else module_length
    total_length = input_length + spec.horizon
    module = predictor.model.build_module(spec)
    variables = jax.tree.map(jnp.asarray, predictor.complete_variables)
    panel_scaler = predictor.scaler.extend_to(recent, np.arange(len(recent.ids)))
    bounds = np.cumsum([0, spec.channels, spec.past, spec.future])
    columns = dict(zip(("values", "past", "future"), map(slice, bounds, bounds[1:]), strict=True))
    scalers = {name: panel_scaler.scaler.select(np.s_[:, indices]) for name, indices in columns.items()}
    input_specs = {
        "values": InputSpec(
            (input_length, spec.channels), np.float32, "the latest steps of `channels`; NaN is missing"
        ),
        "past": InputSpec((input_length, spec.past), np.float32, "the same steps of the columns in `past`"),
        "future": InputSpec((total_length, spec.future), np.float32, "those and the horizon's, of those in `future`"),
        "series": _SERIES_INPUT,
        "minutes": InputSpec((total_length,), np.int32, "each step's wall clock, in minutes since 1970"),
        "step": InputSpec((), np.int32, "the first step to forecast, counted so that the data's last was `last_step`"),
    }
    with skip_embedding():
        embeddings = predictor.build_batch(recent).embeddings
    if embeddings is not None:
        input_specs["embeddings"] = InputSpec(embeddings.shape[1:], np.float32, "the language model's, for this window")

    support = predictor.get_support(recent)

    def forecast(inputs: dict[str, Any]) -> Any:
        series = inputs["series"] if len(recent.ids) > 1 else 0
        scaled = {
            name: _standardize(inputs[name], scaler, series) for name, scaler in scalers.items() if scaler.mean.size
        }
        filled = {name: _fill_forward(values) for name, values in scaled.items()}
        past, future = panel_scaler.limit_covariates(filled.get("past"), filled.get("future"))
        example = Batch(
            values=filled["values"],
            mask=~jnp.isnan(scaled["values"]),
            times=inputs["step"] + jnp.arange(-input_length, spec.horizon),
            covariates=future,
            calendar=convert_minutes_to_slots(inputs["minutes"]) if spec.calendar else None,
            past=past,
            embeddings=inputs.get("embeddings"),
            static=None if recent.static is None else jnp.asarray(recent.static)[series],
            units=jnp.asarray(scalers["values"].stack_units(spec.channels))[series],
        )
        batch = _add_batch_axis(example).drop_first_steps(input_length - module_length)
        outputs = ModelOutputs.from_head(get_head(predictor.model), module.apply(variables, batch, False))
        mean, deviation = jnp.unstack(jnp.asarray(batch.units), axis=-1)
        series_support = Support(*(jnp.asarray(mask)[series][None] for mask in support))
        first_row = jnp.argmax(jnp.asarray(example.mask).any(1))[None]
        histories = Histories(filled["values"], inputs["values"], jnp.array([input_length]), first_row)
        statistics = compute_window_statistics(histories, spec, mean, deviation, series_support)
        distribution = predictor.calibration.build_distribution(
            PointForecasts(outputs.points, statistics, outputs.spreads), outputs.points * deviation + mean
        )
        if not quantiles:
            return distribution.points[0]
        values = distribution.compute_quantiles(predictor.calibration.score_quantiles, quantiles)
        return jnp.concatenate([distribution.points[..., None], values], -1)[0]

    last_time = recent.times[recent.bounds[1:2] - spec.horizon - 1]
    metadata: dict[str, Any] = {
        "channels": recent.channels[columns["values"]],
        "past": recent.channels[columns["past"]],
        "future": recent.channels[columns["future"]],
        "series": recent.ids,
        "frequency": recent.calendar.description,
        "last_time": recent.calendar.format_times(last_time)[0],
        "last_step": int(recent.calendar.get_step_indices(last_time)[0]) - predictor.first_step,
    }
    meaning = "the forecast of `channels`, in the data's units"
    if quantiles:
        metadata["quantiles"] = quantiles
        meaning += "; on the last axis it is followed by its `quantiles`"
    return ExportFunction(forecast, input_specs, meaning, metadata)


def _build_classifier(predictor: ClassificationPredictor, length: int | None) -> ExportFunction:
    if not length:
        raise JaxtsError("An exported classifier takes series of a fixed number of steps. Give it as --length.")
    network = predictor.network
    probe = predictor.probe
    variables = jax.tree.map(jnp.asarray, network.variables)
    event_model = network.model if isinstance(network.model, SupportsEventTimes) else None
    values_shape = length, len(predictor.channels)
    input_specs = {
        "values": InputSpec(values_shape, np.float32, "the steps of `channels`, with none missing, then any padding"),
        "lengths": InputSpec((), np.int32, "the number of steps before the padding"),
        "times": InputSpec((length,), np.float32, "each event's time less `origin`: in seconds, if times were dates"),
    }

    def compute_probabilities(inputs: dict[str, Any]) -> Any:
        steps = jnp.minimum(jnp.arange(length), inputs["lengths"] - 1)
        values = _standardize(inputs["values"][steps], network.scaler, 0).clip(-1e6, 1e6)
        times = event_model.compute_example_times(inputs["times"][steps]) if event_model else None
        example = Batch(values, times=times, lengths=inputs["lengths"])
        output = network.module.apply(variables, _add_batch_axis(example))[0]
        return jax.nn.softmax(jnp.dot(output, probe.weight, precision="highest") + probe.bias if probe else output)

    metadata: dict[str, Any] = {"channels": predictor.channels, "classes": predictor.classes}
    if event_model:
        metadata["origin"] = event_model.time_origin
    return ExportFunction(compute_probabilities, input_specs, "the probability of each of `classes`", metadata)


def _build_detector(predictor: DetectionPredictor) -> ExportFunction:
    module = predictor.config.model.build_module()
    variables = jax.tree.map(jnp.asarray, predictor.variables)
    values_shape = predictor.config.data.lookback, len(predictor.channels)
    input_specs = {
        "values": InputSpec(values_shape, np.float32, "the rows of `channels` up to the one to score; NaN is missing"),
        "series": _SERIES_INPUT,
    }

    def compute_score(inputs: dict[str, Any]) -> Any:
        series = inputs["series"] if len(predictor.ids) > 1 else 0
        scaled = _standardize(inputs["values"], predictor.complete_scaler, series)
        values = _fill_forward(scaled).clip(-MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE)
        return module.apply(variables, _add_batch_axis(Batch(values, ~jnp.isnan(scaled))))[0]

    metadata = {"channels": predictor.channels, "series": predictor.ids, "threshold": predictor.threshold}
    return ExportFunction(compute_score, input_specs, "the last row's score; above `threshold` is an anomaly", metadata)


def _add_batch_axis(example: Batch) -> Batch:
    return jax.tree.map(lambda array: array[None], example)


def _standardize(values: Any, scaler: Scaler, series: Any) -> Any:
    """The mean is subtracted in two parts, since float32 cannot hold all the digits of a large one."""
    rounded_mean = scaler.mean.astype(np.float32)
    parts = rounded_mean, scaler.mean - rounded_mean, scaler.deviation
    high_part, low_part, scale = (jnp.asarray(part, jnp.float32)[series] for part in parts)
    return (values - high_part - low_part) / scale


def _fill_forward(values: Any) -> Any:
    """As in `PanelArrays.from_panel`, a missing value takes the last one before it, or else the mean."""
    source_steps = jax.lax.cummax(jnp.where(jnp.isnan(values), 0, jnp.arange(len(values))[:, None]))
    return jnp.nan_to_num(jnp.take_along_axis(values, source_steps, 0))
