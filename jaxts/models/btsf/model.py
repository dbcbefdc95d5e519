"""BTSF's encoder."""

from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts import kernels
from jaxts.data.windows import Batch
from jaxts.errors import JaxtsError
from jaxts.kernels.reference.convolution import Lengths, Steps
from jaxts.layers.dropout import get_example_seeds
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule
from jaxts.models.btsf.contrast import Negatives, Views, compute_contrastive_loss, create_views
from jaxts.models.btsf.encoders import Positions, SpectralEncoder, TemporalEncoder
from jaxts.models.btsf.fusion import INITIAL_FEATURE_WEIGHT, JointFeature, Refinement, normalize_features
from jaxts.models.variables import SELF_SUPERVISED_LOSS

Fusion = Literal["bilinear", "temporal", "spectral", "sum", "concatenate"]

DOMAINS = "domains"
"""The temporal and spectral features are sown under this name: the first pair, then the pair after the loops."""

# The number of steps whose activations in the temporal encoder fit a core's cache.
_CACHED_STEP_COUNT = 2048


class BTSF(PrecisionModule):
    """Bilinear temporal-spectral fusion (Yang and Hong, 2022): from [batch, steps, channels] to [batch, features].

    With `train=True` it encodes two views of each series, and sows their contrastive loss. `Batch.lengths` marks
    shorter series.

    Departures from the paper: the loss is InfoNCE; every temporal layer is pooled, not only the last; the spectrum is
    of amplitudes; each loop is residual and normalized.

    Attributes:
        width: The number of features at each position.
        blocks: The number of dilated convolutions.
        bins: The number of positions that each temporal layer is pooled to.
        bands: The number of spectral positions.
        segment: The length of the Fourier transform.
        present: Whether each temporal layer's last step is a further position.
        separate: Whether channels are encoded one by one, as they are with `negatives="variables"`.
        fusion: "bilinear" as in the paper, or one of its ablations.
        loops: The number of refinements.
        rank: The number of rows of the joint feature; by default the number of positions.
        views: How the two views of a series differ.
        dropout: The dropout rate of the views.
        negatives: Whether the loss contrasts different series, or the variables of one.
        group: The number of series that are contrasted with each other.
        temperature: The temperature of the loss.
    """

    width: int = 64
    blocks: int = 3
    bins: int = 2
    bands: int = 4
    segment: int = 128
    present: bool = False
    separate: bool = False
    fusion: Fusion = "bilinear"
    loops: int = 3
    rank: int | None = None
    views: Views = "dropout"
    dropout: float = 0.03
    negatives: Negatives = "instances"
    group: int = 16
    temperature: float = 0.05

    @nn.compact
    def __call__(self, inputs: Batch | Array, train: bool = False) -> Float[Array, "batch features"]:
        batch = Batch.from_inputs(inputs)
        batch_size, _, channel_count = batch.values.shape
        if self.negatives == "variables" and channel_count == 1:
            raise JaxtsError("With one channel there are no other variables. Set model.negatives=instances.")
        if not train:
            return self._encode(batch.values, batch.lengths).reshape(batch_size, -1)
        views = create_views(self.views, batch.values, batch.lengths, get_example_seeds(self, batch), self.dropout)
        features = jnp.stack(jnp.split(self._encode(*views), 2))
        example_mask = jnp.ones(batch_size) if batch.example_mask is None else batch.example_mask
        loss = compute_contrastive_loss(features, example_mask, self.negatives, self.group, self.temperature)
        self.sow("intermediates", SELF_SUPERVISED_LOSS, loss)
        return features[0].reshape(batch_size, -1)

    def _encode(self, values: Steps, lengths: Lengths) -> Float[Array, "batch variables features"]:
        batch_size, step_count, channel_count = values.shape
        if lengths is not None:
            values = jnp.where(jnp.arange(step_count)[:, None] < lengths[:, None, None], values, 0)
        variable_count = channel_count if self.separate or self.negatives == "variables" else 1
        if variable_count > 1:
            values = values.swapaxes(1, 2).reshape(-1, step_count, 1)
            lengths = None if lengths is None else jnp.stack([lengths] * variable_count, axis=1).ravel()
        domains = []
        if self.fusion != "spectral":
            domains.append(self._encode_temporal(values, lengths))
        if self.fusion != "temporal":
            encoder = SpectralEncoder(self.width, self.bands, self.segment, name="spectral", **self.dtypes)
            domains.append(encoder(values, lengths))
        return nn.sigmoid(self._fuse(domains)).reshape(batch_size, variable_count, -1)

    def _encode_temporal(self, values: Steps, lengths: Lengths) -> Positions:
        encoder = TemporalEncoder(self.width, self.blocks, self.bins, self.present, name="temporal", **self.dtypes)
        if self.is_initializing():
            return encoder(values, lengths)
        apply_encoder: Any = partial(encoder.clone(parent=None).apply, encoder.variables)
        return kernels.map_examples(apply_encoder, (values, lengths), _CACHED_STEP_COUNT // values.shape[1])

    def _fuse(self, domains: list[Positions]) -> Float[Array, "batch rank width"]:
        initial_features = jnp.concatenate(domains, axis=1)
        if len(domains) == 1:
            return INITIAL_FEATURE_WEIGHT * initial_features
        temporal, spectral = domains
        self.sow("intermediates", DOMAINS, (temporal, spectral))
        if self.fusion == "concatenate":
            return INITIAL_FEATURE_WEIGHT * initial_features
        if self.fusion == "sum":
            to_time = self.create_param("to_time", uniform(self.bands / 3), (temporal.shape[1], self.bands))
            return INITIAL_FEATURE_WEIGHT * (temporal + to_time @ spectral)

        temporal = normalize_features(temporal)
        spectral = normalize_features(spectral)
        refinement = Refinement(name="refinement", **self.dtypes)
        for _ in range(self.loops):
            temporal, spectral = refinement(temporal, spectral)
        self.sow("intermediates", DOMAINS, (temporal, spectral))
        joint_feature = JointFeature(self.rank or initial_features.shape[1], name="joint", **self.dtypes)
        return joint_feature(initial_features, temporal, spectral)
