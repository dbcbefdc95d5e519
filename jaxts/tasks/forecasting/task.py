"""The forecasting task: from a table to a forecaster, scored beside the baselines on every window."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from jaxts.data.calendars.features import Cycle
from jaxts.data.frame_schema import Frame
from jaxts.data.known_text import attach_known_text
from jaxts.data.panel import Panel
from jaxts.data.sources import Source, load_source
from jaxts.errors import JaxtsError
from jaxts.models.baselines import RepeatConfig
from jaxts.models.covariates import add_covariates
from jaxts.models.distributions import add_head
from jaxts.models.protocols import SupportsText, compute_embeddings, get_embedded_input
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.defaults import resolve_defaults
from jaxts.tasks.forecasting.ensemble import AutoConfig, get_primary_model
from jaxts.tasks.forecasting.ensemble_selection import fit_ensemble
from jaxts.tasks.forecasting.fine_tuning import get_initial_weights, inherit_settings
from jaxts.tasks.forecasting.fitting import FittedModel, TrainingContext
from jaxts.tasks.forecasting.predictor import ForecastPredictor
from jaxts.tasks.forecasting.recent_rows import check_forecastable, select_recent_rows
from jaxts.tasks.forecasting.scoring import score_forecaster
from jaxts.tasks.protocols import RunResult
from jaxts.text.cache_population import skip_embedding
from jaxts.training.initial_weights import InitialWeights
from jaxts.training.loop import TrainingResult
from jaxts.training.problem import TrainingProblem
from jaxts.training.trainer import create_trainer


@dataclass(frozen=True, eq=False)
class ForecastTask:
    """See `Task`."""

    config: ForecastConfig
    data_hash: str
    data: ForecastData
    initial_weights: InitialWeights | None = None

    @classmethod
    def from_config(
        cls,
        config: ForecastConfig,
        initial_model: ForecastPredictor | None = None,
        frame: Frame | Panel | None = None,
        texts: Frame | None = None,
        requires_forecast: bool = False,
    ) -> Self:
        """Read the data and resolve the defaults.

        Args:
            config: The configuration.
            initial_model: The model that `config.init` names.
            frame: The table, in place of the file `data.source`.
            texts: The dated texts, in place of the file `data.text_file`.
            requires_forecast: Refuse a table that lacks what a forecast past its end needs.
        """
        config = inherit_settings(config, initial_model) if initial_model else config
        source = _read_source(config, frame, texts)
        saved_cycles: tuple[Cycle, ...] = ()
        if initial_model and initial_model.recent.calendar.has_same_steps(source.panel.calendar):
            saved_cycles = initial_model.spec.calendar
        config, data = resolve_defaults(config, source, saved_cycles)
        if requires_forecast:
            last_rows = data.get_last_rows(data.spec.lookback + 1)
            check_forecastable(select_recent_rows(last_rows, RepeatConfig(), data.spec), data.spec)
        initial_weights = get_initial_weights(config, data, initial_model) if initial_model else None
        return cls(config, source.compute_hash(), data, initial_weights)

    @cached_property
    def context(self) -> TrainingContext:
        """The context of the model that the run shows and checkpoints."""
        config = self.config
        model = add_head(add_covariates(get_primary_model(config.model), self.data.spec), config.head)
        if config.refit and get_embedded_input(model) == "values":
            # Embedded together, all prompts share their prefixes and one compiled shape.
            self.data.refit_data.get_refit_windows(model)
        return TrainingContext(self.data, model, config.train, config.seed, self.initial_weights)

    def replace_config(self, config: ForecastConfig) -> Self:
        return replace(self, config=config)

    def validate(self) -> None:
        if not self.config.uses_embeddings:
            self.prepare_inputs()
            return
        # A copy of the data keeps the placeholder embeddings out of this one's cache.
        task = replace(self, data=replace(self.data))
        with skip_embedding():
            task.prepare_inputs()
            if self.config.init or self.config.train.freeze:
                create_trainer(task.define_problem(), self.config.train)

    def prepare_inputs(self) -> None:
        self.context  # noqa: B018

    def define_problem(self) -> TrainingProblem:
        return self.context.define_problem()

    def fit_model(self, training: TrainingResult) -> tuple[FittedModel, dict[str, Any]]:
        fitted = FittedModel(self.context, training.variables, training.best_epoch)
        return fit_ensemble(self.config.model, fitted) if isinstance(self.config.model, AutoConfig) else (fitted, {})

    def evaluate_model(self, model: tuple[FittedModel, dict[str, Any]], quiet: bool) -> RunResult[ForecastPredictor]:
        fitted, ensemble_choice = model
        result = score_forecaster(self.config, fitted, quiet)
        result.metrics["choice"] = ensemble_choice
        return result

    def fill_embedding_cache(self) -> int:
        """Compute all the embeddings that the run would, and return the number of windows.

        Raises:
            JaxtsError: If the model reads none.
        """
        self.validate()
        context = self.context
        spec = self.data.spec
        if context.windows["train"].embeddings is None:
            name = self.config.model.name
            raise JaxtsError(f"With these settings {name} reads no embeddings. Run `jaxts train` directly.")
        recent = select_recent_rows(self.data.targets, context.model, spec)
        compute_embeddings(context.model, recent, recent.bounds[1:] - spec.horizon, spec)
        return sum(map(len, context.windows.values())) + len(recent.ids)


def _read_source(config: ForecastConfig, frame: Frame | Panel | None, texts: Frame | None) -> Source:
    source = load_source(config.data, frame)
    if get_embedded_input(config.model) == "text" and (config.data.text or config.data.text_file):
        return source._replace(panel=attach_known_text(source.panel, config.data, texts))
    if config.data.text_file and not isinstance(config.model, SupportsText):
        raise JaxtsError(f"{config.model.name} reads no text. Add --model gpt4mts, or leave the texts out.")
    return source
