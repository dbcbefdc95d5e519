"""The iterative bilinear fusion of temporal and spectral features (Yang and Hong, 2022, section 3.2)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import Initializer
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxts.kernels.reference.convolution import delay_steps
from jaxts.layers.initializers import uniform
from jaxts.layers.precision import PrecisionModule

Temporal = Float[Array, "batch m width"]
Spectral = Float[Array, "batch n width"]

# The encoders' features start with this weight in the joint feature, where the sigmoid is still steep.
INITIAL_FEATURE_WEIGHT = 0.5


def normalize_features(features: Array) -> Array:
    """Standardize each example over all positions and features. Repeated products would otherwise explode or vanish."""
    centered = features - features.mean((1, 2), jnp.float32, keepdims=True)
    return (centered * jax.lax.rsqrt(jnp.square(centered).mean((1, 2), keepdims=True) + 1e-5)).astype(features.dtype)


class Refinement(PrecisionModule):
    """One loop: the bilinear feature `B = Ft^T W Fs`, then spectrum to time (S2T) and time to spectrum (T2S).

    `Conv` is pointwise, and its output channels become the positions. `BiCausal` is a causal convolution of two steps
    plus its mirror image. B is never formed: the weights are applied to its two factors first.
    """

    @nn.compact
    def __call__(self, temporal: Temporal, spectral: Spectral) -> tuple[Temporal, Spectral]:
        _, m, width = temporal.shape
        n = spectral.shape[1]

        # B[i, j] is the sum over m of temporal[m, i] * paired[m, j].
        paired = jnp.einsum("mn,bnj->bmj", self.create_param("pairing", uniform(n / 3), (m, n)), spectral)

        # S2T: BiCausal(Conv(B)).
        conv_weight, conv_bias = self._create_conv("s2t", m, width)
        hidden = nn.relu(jnp.einsum("bmp,bmi->bpi", paired @ conv_weight.T, temporal) + conv_bias)
        neighbors = jnp.concatenate(_get_neighbors(hidden, axis=1), axis=-1)
        to_time = neighbors @ self._create_bicausal("s2t", width).reshape(-1, width)

        # T2S: Conv(BiCausal(B^T)).
        conv_weight, conv_bias = self._create_conv("t2s", n, width)
        weight = jnp.einsum("kio,po->ikp", self._create_bicausal("t2s", width), conv_weight)
        projected = jnp.einsum("bmi,ikp->bmkp", temporal, weight).reshape(-1, 3 * m, n)
        neighbors = jnp.stack(_get_neighbors(paired, axis=2), axis=2).reshape(-1, 3 * m, width)
        to_spectrum = projected.mT @ neighbors + conv_bias

        scale = width**-0.5
        return normalize_features(temporal + to_time * scale), normalize_features(spectral + to_spectrum * scale)

    @nn.nowrap
    def _create_conv(self, name: str, position_count: int, width: int) -> tuple[Array, Array]:
        weight = self.create_param(f"{name}_conv", uniform(width), (position_count, width))
        return weight, self.create_param(f"{name}_conv_bias", uniform(width), (position_count, 1))

    @nn.nowrap
    def _create_bicausal(self, name: str, width: int) -> Float[Array, "3 width width"]:
        """Return the weights of the previous, the same and the next step."""
        forward, backward = self.create_param(f"{name}_bicausal", uniform(4 * width), (2, 2, width, width))
        return jnp.stack([forward[1], forward[0] + backward[0], backward[1]])


class JointFeature(PrecisionModule):
    """`Wt^T Ft0 + Ws^T Fs0 + (U^T Ft) * (V^T Fs)`, with `rank` rows. Wt and Ws start by copying Ft0 and Fs0."""

    rank: int

    @nn.compact
    def __call__(
        self, initial_features: Float[Array, "batch m+n width"], temporal: Temporal, spectral: Spectral
    ) -> Float[Array, "batch rank width"]:
        def project(name: str, features: Array, initializer: Initializer) -> Array:
            weight = self.create_param(name, initializer, (features.shape[1], self.rank))
            return jnp.einsum("pl,bpi->bli", weight, features)

        u = project("u", temporal, uniform(4 * temporal.shape[1]))
        v = project("v", spectral, uniform(4 * spectral.shape[1]))
        return project("linear", initial_features, _initialize_copy) + u * v


def _get_neighbors(features: Array, axis: int) -> list[Array]:
    """Return the previous, the same and the next step along `axis`."""
    return [delay_steps(features, delay, axis) for delay in (1, 0, -1)]


def _initialize_copy(_: Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Array:
    rows, columns = np.indices(shape)
    return jnp.asarray(INITIAL_FEATURE_WEIGHT * (rows % min(shape) == columns % min(shape)), dtype)
