"""What the trainer minimizes."""

from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from jaxts.data.windows import Batch, Targets
from jaxts.errors import JaxtsError
from jaxts.layers.elementwise_losses import LossFunction
from jaxts.layers.output_heads import OutputHead, PointHead
from jaxts.models.variables import (
    EARLIER_FORECASTS,
    SELF_SUPERVISED_LOSS,
    Variables,
    collect_intermediates,
    flatten_by_path,
    select_mutable_collections,
)
from jaxts.runtime.user_objects import is_reference, resolve_reference


class LossSum(NamedTuple):
    """A loss summed over some examples, the count to divide it by, and the updated mutable collections."""

    total: Array
    count: Array  # type: ignore[assignment]
    collections: Variables

    def compute_mean(self) -> "LossSum":
        """Return the same loss with a count of 1."""
        return LossSum(self.total / jnp.maximum(self.count, 1), jnp.ones(()), self.collections)


class Loss(Protocol):
    """A task's loss. It must be hashable, and equal losses share a compiled program."""

    def gather_batch(self, rows: Any, examples: Any, seeds: UInt32[Array, " batch"]) -> tuple[Batch, Any]:
        """Return the inputs and the targets of `examples`, which index the `rows` on the device."""

    def compute_loss(self, variables: Variables, batch: Batch, targets: Any) -> LossSum:
        """Return the loss over those examples of `batch` whose `example_mask` is 1."""


def resolve_loss(name: str) -> str | LossFunction:
    """Return the user's function if `name` is a reference, and otherwise `name`, which can key a cached trace."""
    if not is_reference(name):
        return name
    function = resolve_reference(name, "train.loss")
    if not callable(function):
        raise JaxtsError(f"train.loss={name!r} is a {type(function).__name__}; expected a function(forecast, target).")
    return function


def apply_in_training(
    module: nn.Module, variables: Variables, *inputs: Any, **options: Any
) -> tuple[Array, Variables, Variables]:
    """Apply `module` with its mutable collections, and return its output, its intermediates and those collections.

    Raises:
        JaxtsError: If a collection changes its structure, as one that `sow` appends to does.
    """
    collections = select_mutable_collections(variables)
    output, updates = module.apply(variables, *inputs, mutable=["intermediates", *collections], **options)
    updates = dict(updates)
    intermediates = updates.pop("intermediates", {})
    for name, collection in collections.items():
        if flatten_by_path(updates[name]).keys() != flatten_by_path(collection).keys():
            raise JaxtsError(
                f"The module's collection {name!r} grows with each call. Sow into 'intermediates', or use a variable."
            )
    return output, intermediates, updates


def sum_forecast_loss(
    head: OutputHead,
    output: Array,
    intermediates: Variables,
    targets: Targets,
    example_mask: Float[Array, " batch"],
) -> tuple[Array, Array]:
    """Return the sum of the loss of `head` over the observed `targets`, and their count.

    Any earlier forecasts in `intermediates` count too. A self-supervised loss there replaces a point forecast's.
    """
    point_head = head if isinstance(head, PointHead) else PointHead()
    example_losses = collect_intermediates(intermediates, SELF_SUPERVISED_LOSS)
    if example_losses and head is point_head:
        if not isinstance(point_head.loss, str):
            raise JaxtsError("This model trains on its own self-supervised loss, so train.loss has no use. Remove it.")
        return example_losses[0] @ example_mask, example_mask.sum()
    losses = head.compute_loss(output, targets.values)
    for forecast in jax.tree.leaves(collect_intermediates(intermediates, EARLIER_FORECASTS)):
        losses += point_head.compute_loss(forecast, targets.values)
    if example_losses:
        losses += example_losses[0][:, None, None]
    if targets.mask is None:
        return (losses * example_mask[:, None, None]).sum(), example_mask.sum() * targets.values[0].size
    weights = targets.mask * example_mask[:, None, None]
    return (losses * weights).sum(), weights.sum()
