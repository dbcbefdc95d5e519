"""Two views of each series, and the contrastive loss between them."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from jaxts.kernels.reference.convolution import Lengths, Steps
from jaxts.layers.dropout import Dropout, generate_random_bits

Views = Literal["dropout", "slicing"]
Negatives = Literal["instances", "variables"]


def create_views(
    kind: Views, values: Steps, lengths: Lengths, seeds: UInt32[Array, " batch"], dropout_rate: float
) -> tuple[Steps, Int[Array, " twice_batch"] | None]:
    """Return all the anchors and then all the positives, and their lengths.

    Args:
        kind: "dropout" drops values at `dropout_rate`. "slicing" keeps a random range of at least half of the steps.
        values: The series.
        lengths: Their numbers of steps, or None if there is no padding.
        seeds: A seed for each series.
        dropout_rate: See `kind`.
    """
    lengths = None if lengths is None else jnp.concatenate([lengths, lengths])
    if kind == "dropout":
        dropout = Dropout(seeds, dropout_rate)
        return jnp.concatenate([dropout(values, 0), dropout(values, 1)]), lengths
    lengths = jnp.full(2 * len(values), values.shape[1]) if lengths is None else lengths
    removed_count, start = (generate_random_bits(seeds, 4) >> 1).astype(jnp.int32).T.reshape(2, -1)
    removed_count %= lengths // 2 + 1
    steps = (start % (removed_count + 1))[:, None] + jnp.arange(values.shape[1])
    views = jnp.take_along_axis(jnp.concatenate([values, values]), steps[..., None], 1, mode="clip")
    return views, lengths - removed_count


def compute_directions(features: Array) -> Array:
    """Return unit vectors from the middle of the sigmoid's range, about which `features` can point anywhere."""
    centered = features.astype(jnp.float32) - 0.5
    return centered * jax.lax.rsqrt(jnp.square(centered).sum(-1, keepdims=True) + 1e-12)


def compute_contrastive_loss(
    features: Float[Array, "2 batch variables features"],
    example_mask: Float[Array, " batch"],
    negatives: Negatives,
    group_size: int,
    temperature: float,
) -> Float[Array, " batch"]:
    """Return each series' InfoNCE loss, in both directions.

    Args:
        features: Those of the anchors and of the positives.
        example_mask: 0 for a series that only pads the batch.
        negatives: Whether a view's negatives are its series' other variables, or the other series of its group.
        group_size: The number of consecutive series in a group.
        temperature: The divisor of the cosine similarities.
    """
    _, batch_size, variable_count, feature_count = features.shape
    if any(jax.typeof(features).sharding.spec):  # On an explicit mesh, a group may span several devices.
        features, example_mask = jax.sharding.reshard((features, example_mask), jax.P())
    directions = compute_directions(features)
    if negatives == "variables":
        return _compute_info_nce(directions.swapaxes(0, 1), jnp.ones((batch_size, variable_count)), temperature).mean(1)
    group_size = batch_size if batch_size % group_size else group_size
    groups = directions.reshape(2, -1, group_size, variable_count, feature_count).transpose(3, 1, 0, 2, 4)
    return _compute_info_nce(groups, example_mask.reshape(-1, group_size), temperature).mean(0).ravel()


def _compute_info_nce(
    views: Float[Array, "*groups 2 members features"], member_mask: Float[Array, "... members"], temperature: float
) -> Float[Array, "*groups members"]:
    *group_shape, _, member_count, feature_count = views.shape
    views = views.reshape(*group_shape, 2 * member_count, feature_count)
    similarity = views @ views.mT / temperature
    is_self = jnp.eye(2 * member_count, dtype=bool)
    is_candidate = ~is_self & (jnp.concatenate([member_mask, member_mask], -1)[..., None, :] > 0)
    positive = jnp.where(jnp.roll(is_self, member_count, 0), similarity, 0).sum(-1)
    loss = jax.nn.logsumexp(jnp.where(is_candidate, similarity, -1e9), -1) - positive
    return loss.reshape(*group_shape, 2, member_count).mean(-2)
