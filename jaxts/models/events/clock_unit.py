"""The smallest model of Kazemi et al. (2019)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.data.windows import Batch
from jaxts.layers.dense import Dense
from jaxts.layers.precision import PrecisionModule
from jaxts.layers.time2vec import Time2Vec
from jaxts.models.events.timing import CLOCK
from jaxts.models.variables import PENALTY


class ClockUnit(PrecisionModule):
    """Time2Vec of the absolute time into one linear layer, averaged over a case's events.

    Attributes:
        classes: The number of logits.
        clock: The encoding of the time.
        sparsity: Not in the paper: the weight of an L1 penalty on the layer, without which spare sines overfit.
    """

    classes: int
    clock: Time2Vec
    sparsity: float = 0.0

    @nn.compact
    def __call__(self, batch: Batch, train: bool = False) -> Float[Array, "batch classes"]:
        assert batch.times is not None
        features = self.clock(batch.times[..., CLOCK])
        is_event = None
        if batch.lengths is not None:
            is_event = jnp.arange(features.shape[1])[:, None] < batch.lengths[:, None, None]
        logits = Dense(self.classes, name="head", **self.dtypes)(features.mean(1, where=is_event))
        self.sow("intermediates", PENALTY, self.sparsity * jnp.abs(self.variables["params"]["head"]["weight"]).sum())
        return logits
