"""What a run needs of a task, and what it gets back."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import pandas as pd

from jaxts.training.initial_weights import InitialWeights
from jaxts.training.loop import TrainingResult
from jaxts.training.problem import TrainingProblem


@dataclass(frozen=True, eq=False)
class RunResult[Predictor]:
    """All that a run stores.

    Attributes:
        predictor: The fitted model.
        metrics: The content of `metrics.json`.
        figures: The numbers that the report draws.
        test_table: The model's output for the test data.
        origin_errors: A forecaster's test errors in time order.
        series_scores: A forecaster's planner scores for each series and target, the worst first.
    """

    predictor: Predictor
    metrics: dict[str, Any]
    figures: dict[str, Any]
    test_table: pd.DataFrame
    origin_errors: pd.DataFrame | None = None
    series_scores: pd.DataFrame | None = None


class Task(Protocol):
    """Data that has been read, with a configuration whose defaults are resolved.

    A run calls the methods in the order below. It trains on what `define_problem` returns.
    """

    @property
    def config(self) -> Any:
        """The `RunConfig`."""

    @property
    def data_hash(self) -> str:
        """A hash of the data, its split and its scaling."""

    @property
    def initial_weights(self) -> InitialWeights | None:
        """The weights that `config.init` names."""

    def replace_config(self, config: Any) -> Self:
        """Return the task with another seed or other settings under `train`. It shares the data."""

    def validate(self) -> None:
        """Raise `JaxtsError` before any long work if the model does not suit the data."""

    def prepare_inputs(self) -> None:
        """Compute the model's inputs. Embeddings can take hours."""

    def define_problem(self) -> TrainingProblem:
        """Return the loss, the examples and the initial variables."""

    def fit_model(self, training: TrainingResult) -> Any:
        """Fit whatever follows training, such as an ensemble, a probe or a threshold, and return the whole model."""

    def evaluate_model(self, model: Any, quiet: bool) -> RunResult:
        """Score the result of `fit_model` beside the baselines. With `quiet`, print no progress."""
