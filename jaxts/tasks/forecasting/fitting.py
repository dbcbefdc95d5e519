"""A model on a table: its initial variables, its training problem and its scores."""

import weakref
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxts.data.splits import PARTS, Part
from jaxts.data.windows import DataSpec, PanelArrays, Windows
from jaxts.errors import JaxtsError
from jaxts.evaluation.evaluator import ErrorSums, Evaluator, choose_layout
from jaxts.evaluation.origins import OriginErrors
from jaxts.layers.output_heads import PointHead
from jaxts.models import protocols
from jaxts.models.diagnostics import Diagnostic
from jaxts.models.distributions import get_head
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import PRETRAINED, Variables
from jaxts.runtime.devices import choose_mesh
from jaxts.runtime.sharding import replicate_arrays
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.ensemble import combine_member_variables
from jaxts.tasks.forecasting.loss import ForecastLoss
from jaxts.tasks.forecasting.outputs import ModelOutputs
from jaxts.training.config import TrainConfig
from jaxts.training.initial_weights import InitialWeights
from jaxts.training.initialization import count_parameters, infer_shapes, initialize_variables
from jaxts.training.loop import solve_problem
from jaxts.training.losses import resolve_loss
from jaxts.training.monitor import Monitor
from jaxts.training.problem import TrainingProblem

_MAX_SAMPLED_VALUES = 2**21
_replicated_pretrained_arrays: weakref.WeakValueDictionary[tuple[int, Mesh], jax.Array] = weakref.WeakValueDictionary()


class ForecastSample(NamedTuple):
    """Some windows, their standardized forecasts, and their targets with NaN where missing."""

    windows: Windows
    outputs: ModelOutputs
    actual: np.ndarray

    @property
    def forecast(self) -> np.ndarray:
        """The point forecasts."""
        return self.outputs.points


def sample_windows(windows: Windows, spec: DataSpec) -> Windows:
    """Return as many of `windows` as memory easily holds the forecasts of."""
    return windows.sample_windows(max(8, _MAX_SAMPLED_VALUES // (spec.horizon * spec.channels)))


class TrainingContext:
    """Everything that training and scoring `model` on `data` need.

    Raises:
        JaxtsError: If the module's output has the wrong shape, or it has too many weights.
    """

    def __init__(
        self,
        data: ForecastData,
        model: ModelConfig,
        config: TrainConfig,
        seed: int,
        initial_weights: InitialWeights | None = None,
    ) -> None:
        self.data = data
        self.model = model
        self.seed = seed
        self.initial_weights = initial_weights
        spec = data.spec
        self.requirements = model.get_requirements(spec)
        self.module = model.build_module(spec)
        self.windows = data.get_windows(model)
        self.examples = {part: data.get_examples(model, part) for part in PARTS}
        # A refit has more windows, and must keep this batch size.
        self.config = config.model_copy(update={"batch_size": min(config.batch_size, len(self.examples["train"]))})

        input_length = self.requirements.input_length
        self._example, targets = data.rows.gather(self.windows["train"].take(np.arange(1)), input_length, spec.horizon)
        forecast, variable_shapes = infer_shapes(self.module, self._example)
        self.head = get_head(model, resolve_loss(config.loss))
        forecast = forecast if isinstance(self.head, PointHead) else jax.eval_shape(self.head.compute_mean, forecast)
        if getattr(forecast, "shape", None) != targets.values.shape:
            raise JaxtsError(
                f"For one window the model must return an array of shape {targets.values.shape}, "
                f"[batch, horizon, channels], but it returned {forecast}."
            )
        self._has_variables = bool(jax.tree.leaves(variable_shapes))
        pretrained_count = sum(leaf.size for leaf in jax.tree.leaves(variable_shapes.get(PRETRAINED)))
        weight_count = count_parameters(variable_shapes) + pretrained_count
        embedding_size = 0 if self._example.embeddings is None else self._example.embeddings.size
        example_size = input_length * spec.channels + embedding_size
        group_size = self.requirements.contrastive_group_size
        self.mesh = choose_mesh(self.config.batch_size, example_size, weight_count, group_size)

        validation = self.examples["validation"]
        self._monitored_examples = validation.sample_windows(config.validation_windows or len(validation))
        window_size = example_size + targets.values.size
        layout = choose_layout(self.mesh, len(self._monitored_examples), window_size, self.requirements.cpu_hints)
        self.evaluator = Evaluator(self.module, input_length, spec.horizon, layout, self.head, config.monitor == "loss")

    @property
    def rows(self) -> PanelArrays:
        """The rows on the mesh."""
        return _replicate_rows(self.data, self.mesh)

    def define_problem(self, is_refit: bool = False) -> TrainingProblem:
        """Return the problem on the training part or, if `is_refit`, on every row and without validation."""
        data = self.data.refit_data if is_refit else self.data
        dataset = data.create_dataset(data.get_refit_windows(self.model) if is_refit else self.windows["train"])
        variables = initialize_variables(self.module, self._example, self.seed) if self._has_variables else {}
        variables |= _replicate_pretrained_variables(self.model, data.spec, self.mesh)
        module = self.model.build_module(data.spec, self.config.precision)

        def validate(variables: Variables) -> dict[str, float]:
            return self.evaluator.sum_errors(variables, self.rows, self._monitored_examples).compute_means()

        return TrainingProblem(
            loss=ForecastLoss(module, self.requirements.input_length, data.spec.horizon, self.head),
            variables=protocols.fit_closed_form(self.model, variables, dataset),
            rows=_replicate_rows(data, self.mesh),
            examples=data.get_examples(self.model, None) if is_refit else self.examples["train"],
            mesh=self.mesh,
            requirements=self.requirements,
            initial_weights=self.initial_weights,
            complete_variables=lambda variables: protocols.fit_output_layer(self.model, variables, dataset),
            validate=None if is_refit else validate,
        )

    def fit_model(self) -> "FittedModel":
        """Train quietly and without checkpoints."""
        training = solve_problem(self.define_problem(), self.config, self.seed)
        return FittedModel(self, training.variables, training.best_epoch)


def _replicate_rows(data: ForecastData, mesh: Mesh) -> PanelArrays:
    return data.get_or_create(("rows", mesh), lambda: replicate_arrays(data.rows, mesh))


def _replicate_pretrained_variables(model: ModelConfig, spec: DataSpec, mesh: Mesh) -> Variables:
    """Concurrent runs with the same weights share one copy on the devices."""

    def replicate_once(array: np.ndarray) -> jax.Array:
        key = id(array), mesh
        if (replicated := _replicated_pretrained_arrays.get(key)) is None:
            replicated = _replicated_pretrained_arrays[key] = replicate_arrays(array, mesh)
            weakref.finalize(array, _replicated_pretrained_arrays.pop, key, None)
        return replicated

    return jax.tree.map(replicate_once, protocols.load_pretrained_variables(model, spec))


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model with the variables of its best epoch. An ensemble also has its `members`, in order."""

    context: TrainingContext
    variables: Variables
    best_epoch: int = 0
    members: tuple["FittedModel", ...] = ()

    def sum_errors(self, part: Part) -> ErrorSums:
        """Return the errors over every window of `part`."""
        return self.context.evaluator.sum_errors(self.variables, self.context.rows, self.context.examples[part])

    def sample_forecasts(self, part: Part) -> ForecastSample:
        """Forecast a sample of the windows of `part`."""
        return self.forecast_windows(sample_windows(self.context.windows[part], self.context.data.spec))

    def forecast_windows(self, windows: Windows) -> ForecastSample:
        """Forecast some `windows` of the table in memory."""
        return self.build_sample(windows, self.context.evaluator.forecast(self.variables, self.context.rows, windows))

    def evaluate_part(self, part: Part, origin_errors: OriginErrors | None = None) -> tuple[ErrorSums, ForecastSample]:
        """Return `sum_errors` and `sample_forecasts`, in one pass if the sample is every window."""
        context = self.context
        windows = context.windows[part]
        is_sample_complete = sample_windows(windows, context.data.spec) is windows and not context.data.stream
        forecasts: list[np.ndarray] | None = [] if is_sample_complete else None
        examples = context.examples[part]
        errors = context.evaluator.sum_errors(self.variables, context.rows, examples, origin_errors, forecasts)
        if forecasts is None:
            return errors, self.sample_forecasts(part)
        return errors, self.build_sample(windows, np.concatenate(forecasts)[: len(windows)])

    def compute_diagnostics(self) -> dict[str, Diagnostic]:
        """Return the diagnostics of the model, or of an ensemble's first member, on validation windows."""
        if self.members:
            return self.members[0].compute_diagnostics()
        context = self.context
        dataset = context.data.create_dataset(context.windows["validation"])
        return protocols.compute_diagnostics(context.model, self.variables, dataset)

    def refit_variables(self, quiet: bool) -> Variables:
        """Fit again in the same way, for the best number of epochs, on every row."""
        if self.members:
            return combine_member_variables([member.refit_variables(quiet) for member in self.members])
        context = self.context
        problem = context.define_problem(is_refit=True)
        if not self.best_epoch:  # Closed-form weights, or pretrained ones that no epoch improved.
            return problem.complete_variables(problem.variables)
        config = context.config.model_copy(update={"epochs": self.best_epoch})
        monitor = Monitor(quiet=quiet, prints_lines=False)
        # No epoch is validated, so only the last one's output layer is fitted.
        training = solve_problem(replace(problem, complete_variables=dict), config, context.seed, monitor)
        return problem.complete_variables(training.variables)

    def build_sample(self, windows: Windows, outputs: np.ndarray) -> ForecastSample:
        """Return the module's `outputs` for `windows`, with their targets."""
        rows = self.context.data.rows
        target_rows = windows.origins[:, None] + np.arange(self.context.data.spec.horizon)
        is_observed = True if rows.observed is None else rows.observed[target_rows]
        actual = np.where(is_observed, rows.values[target_rows], np.nan)
        return ForecastSample(windows, ModelOutputs.from_head(self.context.head, outputs), actual)
