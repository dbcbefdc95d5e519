"""The configuration of a forecasting run."""

from typing import Literal, Self

from pydantic import SerializeAsAny

from jaxts.data.config import DataConfig
from jaxts.layers.output_heads import HeadName
from jaxts.models import MODELS, ModelConfig
from jaxts.models.custom import CustomConfig
from jaxts.models.protocols import SupportsEmbeddingPrecision, get_embedded_input
from jaxts.tasks.config import RunConfig
from jaxts.tasks.forecasting.ensemble import AutoConfig
from jaxts.text.precision import Precision
from jaxts.training.config import TrainConfig


class ForecastConfig(RunConfig):
    """A forecasting run.

    Attributes:
        head: The distribution that the model learns, if any. Every model's quantiles are calibrated.
        point: What the point forecast estimates under the default loss. None is the mean of noisy counts and of
            intermittent demand, and otherwise the median.
        refit: Whether the saved model is fitted again on every row once it has been scored.
    """

    task = "forecast"
    models = {"auto": AutoConfig} | MODELS
    user_model_class = CustomConfig
    data: DataConfig
    model: SerializeAsAny[ModelConfig] = MODELS["scinet"].model_validate({})
    train: TrainConfig = TrainConfig()
    head: HeadName = "point"
    point: Literal["mean", "median"] | None = None
    refit: bool = False

    @property
    def uses_embeddings(self) -> bool:
        return get_embedded_input(self.model) is not None

    @property
    def embedding_precision(self) -> Precision:
        return self.model.embedding_precision if isinstance(self.model, SupportsEmbeddingPrecision) else "auto"

    def with_default_precision(self, precision: Precision) -> Self:
        if not isinstance(self.model, SupportsEmbeddingPrecision):
            return self
        return self.model_copy(update={"model": self.model.with_default_precision(precision)})
