"""The configuration of a classification run."""

from pydantic import SerializeAsAny

from jaxts.data.train_test_files import ClassificationData
from jaxts.models import CLASSIFIERS
from jaxts.models.classifiers import ClassifierConfig
from jaxts.tasks.config import RunConfig
from jaxts.training.config import TrainConfig


class ClassificationConfig(RunConfig):
    """The sections of `task: classify`."""

    task = "classify"
    models = CLASSIFIERS
    data: ClassificationData
    model: SerializeAsAny[ClassifierConfig] = CLASSIFIERS["btsf"].model_validate({})
    train: TrainConfig = TrainConfig()
