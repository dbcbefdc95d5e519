"""Reading a checkpoint of format 1, whose optimizer is always AdamW."""

from typing import Any

import jax
import optax

from jaxts.training.optimizer import AverageState
from jaxts.training.state import LoopState, TrainState


def migrate_format_1(
    arrays: dict[str, Any], metadata: dict[str, Any], template: LoopState
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a checkpoint's `arrays` and `metadata` in format 2, with the hyperparameters of `template`."""
    step = arrays["step"]
    stored_states = {
        optax.ScaleByAdamState: optax.ScaleByAdamState(step, arrays["momentum"], arrays["variance"]),
        optax.ScaleByScheduleState: optax.ScaleByScheduleState(step),
        AverageState: AverageState(step, arrays.get("average")),
    }
    optimizer_state = jax.tree.map(
        lambda node: stored_states.get(type(node), node),
        template.train.optimizer_state,
        is_leaf=lambda node: type(node) in stored_states,
    )
    train_state = TrainState(arrays["params"], {}, optimizer_state._replace(count=step), step, arrays["seed"])
    state = LoopState(train_state, arrays["first_loss"], arrays["epoch_loss"])
    best_result = {"best_epoch": int(arrays["best_epoch"]), "best_score": repr(float(arrays["best_score"]))}
    return {"state": state, "best": {"params": arrays["best"]}}, metadata | best_result | {"times": {}}
