"""The Optax transformation of a run: clipping, the optimizer with its schedule, and the average of the weights."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxts.errors import JaxtsError
from jaxts.runtime.user_objects import is_reference, resolve_reference

if TYPE_CHECKING:
    from jaxts.training.config import TrainConfig

OptimizerFactory = Callable[[optax.Schedule, Any], optax.GradientTransformation]
"""Maps the learning rate's schedule and the weight decay to an optimizer."""

OPTIMIZERS: dict[str, OptimizerFactory] = {
    "adamw": lambda rate, decay: optax.adamw(rate, weight_decay=decay),
    "adam": lambda rate, decay: optax.chain(optax.add_decayed_weights(decay), optax.adam(rate)),
    "sgd": lambda rate, decay: optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, momentum=0.9)),
    "lion": lambda rate, decay: optax.lion(rate, weight_decay=decay),
    # Not scaled by the parameters' size, which would keep zero-initialized weights near zero.
    "adafactor": lambda rate, decay: optax.adafactor(
        rate, multiply_by_parameter_scale=False, weight_decay_rate=lambda step: decay * rate(step)
    ),
    "muon": lambda rate, decay: optax.contrib.muon(rate, weight_decay=decay, adam_weight_decay=decay),
}
_ELEMENTWISE_OPTIMIZERS = ("adamw", "adam", "sgd", "lion")


class Hyperparameters(NamedTuple):
    """The numbers that are injected into the optimizer's state, so that one program serves any of their values."""

    learning_rate: Any = 0.0
    warmup_steps: Any = 0.0
    decay: Any = 0.0
    half_period: Any = 0.0
    least_rate: Any = 0.0
    weight_decay: Any = 0.0
    clip: Any = 0.0
    average: Any = 0.0
    steps_per_epoch: Any = 0

    @classmethod
    def from_config(cls, config: "TrainConfig", steps_per_epoch: int) -> Self:
        """Take each number from the same field of `config`. Optax injects arrays, not NumPy's scalars."""
        numbers = {name: np.array(getattr(config, name) or 0, np.float32) for name in cls._fields}
        return cls(**numbers | {"steps_per_epoch": np.array(steps_per_epoch, np.int32)})


class AverageState(NamedTuple):
    """The number of updates, and the moving average of the parameters."""

    count: Any
    params: Any


@dataclass(frozen=True)
class OptimizerSpec:
    """The structure of an optimizer, without its numbers. Equal specs share a compiled program.

    Attributes:
        optimizer: A name in `OPTIMIZERS`, a user's function of `learning_rate`, or a user's complete transformation.
    """

    optimizer: Any
    schedule: str
    warms_up: bool
    clips: bool
    averages: bool

    @classmethod
    def from_config(cls, config: "TrainConfig") -> Self:
        """Create the spec, and import a user's optimizer.

        Raises:
            JaxtsError: If the user's object is no optimizer, or cannot take `config.weight_decay`.
        """
        optimizer: Any = config.optimizer
        if is_reference(optimizer):
            optimizer = resolve_reference(optimizer, "train.optimizer")
            _validate_user_optimizer(optimizer, config)
        return cls(optimizer, config.schedule, bool(config.warmup_steps), bool(config.clip), bool(config.average))

    @property
    def is_elementwise(self) -> bool:
        """Whether the update is independent of the parameters' names and shapes, so that they may be flattened."""
        return self.optimizer in _ELEMENTWISE_OPTIMIZERS

    @property
    def has_own_learning_rate(self) -> bool:
        """Whether the optimizer is a user's complete transformation."""
        return isinstance(self.optimizer, optax.GradientTransformation)

    def build_optimizer(self, numbers: Hyperparameters = Hyperparameters()) -> optax.GradientTransformation:  # noqa: B008
        """Return the transformation. Only its `init` reads `numbers`; `update` reads them from the state."""

        def build_chain(**injected_numbers: Any) -> optax.GradientTransformation:
            numbers = Hyperparameters(**injected_numbers)
            return optax.named_chain(
                ("clip", _clip_gradients(numbers.clip) if self.clips else optax.identity()),
                ("update", self._build_update(numbers)),
                ("average", _track_average(numbers) if self.averages else optax.identity()),
            )

        build_chain.__signature__ = inspect.signature(Hyperparameters)  # type: ignore[attr-defined]
        return optax.inject_hyperparams(build_chain, hyperparam_dtype=jnp.float32)(**numbers._asdict())

    def compute_learning_rate(self, numbers: Hyperparameters, step: Any) -> Any:
        """Return the learning rate of `step`, counted from 0, in NumPy or in JAX. It decays once in each epoch."""
        xp = jnp if isinstance(step, jax.Array) else np
        epoch = xp.float32(step // numbers.steps_per_epoch)
        if self.schedule == "exponential":
            rate = numbers.learning_rate * numbers.decay**epoch
        else:
            cosine = (1 + xp.cos(np.pi * epoch / numbers.half_period)) / 2
            rate = numbers.least_rate + (numbers.learning_rate - numbers.least_rate) * cosine
        return rate * self._compute_warmup_factor(numbers, step)

    def get_validated_params(self, params: Any, optimizer_state: Any) -> Any:
        """Return the average in `optimizer_state` if the weights are averaged, and otherwise `params`."""
        return optimizer_state.inner_state["average"].params if self.averages else params

    def _compute_warmup_factor(self, numbers: Hyperparameters, step: Any) -> Any:
        return ((step + 1) / numbers.warmup_steps).clip(max=1) if self.warms_up else 1.0

    def _build_update(self, numbers: Hyperparameters) -> optax.GradientTransformation:
        def compute_rate(step: Any) -> Any:
            return self.compute_learning_rate(numbers, step)

        if isinstance(self.optimizer, str):
            return OPTIMIZERS[self.optimizer](compute_rate, numbers.weight_decay)
        if self.has_own_learning_rate:
            warmup = optax.scale_by_schedule(lambda step: self._compute_warmup_factor(numbers, step))
            return optax.chain(_store_keys_as_data(self.optimizer), warmup)
        options = {"weight_decay": numbers.weight_decay} if _has_parameter(self.optimizer, "weight_decay") else {}
        return _store_keys_as_data(self.optimizer(learning_rate=compute_rate, **options))


def _clip_gradients(max_norm: Any) -> optax.GradientTransformation:
    """Like `optax.clip_by_global_norm`, whose division of each element costs XLA another pass over the gradients."""
    return optax.stateless(lambda gradients, _: optax.projections.projection_l2_ball(gradients, max_norm))


def _track_average(numbers: Hyperparameters) -> optax.GradientTransformation:
    """Pass the updates through, and keep a moving average of the updated parameters."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, AverageState]:
        count = state.count + 1
        # At first the span is a third of the steps so far, so that the initial weights are soon forgotten.
        span = jnp.clip(count / 3, 1, jnp.maximum(1, numbers.average * numbers.steps_per_epoch))
        average = optax.incremental_update(optax.apply_updates(params, updates), state.params, 1 / span)
        return updates, AverageState(count, average)

    return optax.GradientTransformation(lambda params: AverageState(jnp.zeros([], jnp.int32), params), update)


def _store_keys_as_data(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Keep any random keys in the state of `optimizer` as integers, which NumPy and checkpoints can hold."""

    def is_key(leaf: Any) -> bool:
        return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

    def unwrap_keys(state: Any) -> Any:
        return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, state)

    def wrap_key(leaf: Any, initial_leaf: Any) -> Any:
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(initial_leaf)) if is_key(initial_leaf) else leaf

    def update(updates: Any, state: Any, params: Any = None, **extra_args: Any) -> tuple[Any, Any]:
        state = jax.tree.map(wrap_key, state, optimizer.init(params))
        updates, state = optax.with_extra_args_support(optimizer).update(updates, state, params, **extra_args)
        return updates, unwrap_keys(state)

    return optax.GradientTransformationExtraArgs(lambda params: unwrap_keys(optimizer.init(params)), update)


def _has_parameter(function: Any, name: str) -> bool:
    return callable(function) and name in inspect.signature(function).parameters


def _validate_user_optimizer(optimizer: Any, config: "TrainConfig") -> None:
    if isinstance(optimizer, optax.GradientTransformation):
        return
    if not _has_parameter(optimizer, "learning_rate"):
        raise JaxtsError(
            f"train.optimizer={config.optimizer!r} is a {type(optimizer).__name__}; expected an Optax transformation, "
            "or a function that takes learning_rate and returns one."
        )
    if config.weight_decay and not _has_parameter(optimizer, "weight_decay"):
        raise JaxtsError(
            f"train.optimizer={config.optimizer!r} has no parameter weight_decay, so train.weight_decay="
            f"{config.weight_decay} cannot be applied. Set it to 0."
        )
