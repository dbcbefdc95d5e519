"""The configuration of a detection run."""

from jaxts.data.train_test_files import DetectionData
from jaxts.models import DETECTORS
from jaxts.models.btsf import BTSFDetectorConfig
from jaxts.tasks.config import RunConfig
from jaxts.training.config import TrainConfig


class DetectionConfig(RunConfig):
    """The sections of `task: detect`."""

    task = "detect"
    models = DETECTORS
    data: DetectionData
    model: BTSFDetectorConfig = BTSFDetectorConfig()
    train: TrainConfig = TrainConfig()
