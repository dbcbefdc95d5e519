"""Training a PyTorch forecaster with the settings of a jaxts recipe: the same loss, schedule, average and stopping."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jaxts.benchmarks.case import Validation, Work
from jaxts.benchmarks.recipes.spec import ForecastArrays, TrainSettings
from jaxts.benchmarks.torch_models import training

_LOSSES: dict[str, Callable[..., Tensor]] = {
    "mae": functional.l1_loss,
    "mse": functional.mse_loss,
    "huber": functional.huber_loss,
}
_MAX_SCORED_WINDOWS = 512
_MAX_SCORED_CHANNEL_WINDOWS = 4096


class WeightAverage:
    """The moving average of `train.average`. Its span is a third of the steps so far, and at most `max_span` steps."""

    def __init__(self, parameters: list[nn.Parameter], max_span: float) -> None:
        self._parameters = [parameter.detach() for parameter in parameters]
        self._averages = [parameter.clone() for parameter in self._parameters]
        self._max_span = max(1.0, max_span)
        # On the device, so that a CUDA graph advances it.
        self._step_count = torch.zeros((), device=parameters[0].device)

    def update(self, *_: Any) -> None:
        """Move the average toward the parameters. This is a hook that follows the optimizer's step."""
        weight = 1 / (self._step_count.add_(1) / 3).clamp(1, self._max_span)
        if weight.is_cuda:
            differences = torch._foreach_sub(self._parameters, self._averages)
            torch._foreach_mul_(differences, weight)
            torch._foreach_add_(self._averages, differences)
        else:
            torch._foreach_lerp_(self._averages, self._parameters, weight.item())

    @contextmanager
    def replace_parameters(self) -> Iterator[None]:
        """Give the parameters their averages inside the block. They keep their addresses, which a CUDA graph needs."""
        trained_values = [parameter.clone() for parameter in self._parameters]
        torch._foreach_copy_(self._parameters, self._averages)
        yield
        torch._foreach_copy_(self._parameters, trained_values)


class ForecastTrainer:
    """Trains `model`, which is on the device, on windows of `lookback` and `horizon` rows of `arrays`.

    The model maps the inputs, and any embeddings, to a forecast or to a list of forecasts that ends with the final one.
    """

    def __init__(
        self, model: nn.Module, arrays: ForecastArrays, lookback: int, horizon: int, settings: TrainSettings
    ) -> None:
        self._model = model
        self._settings = settings
        self._window_sizes = [lookback, horizon]
        self._windows = training.create_windows(arrays.values, lookback + horizon)
        self._training_starts = training.copy_to_device(arrays.training_starts)
        self._validation_starts = arrays.validation_starts
        self._embeddings = None if arrays.embeddings is None else training.copy_to_device(arrays.embeddings)
        self._target_masks = None
        if arrays.observed is not None:
            self._target_masks = training.create_windows(arrays.observed, lookback + horizon)[:, lookback:]

        parameters = training.get_trained_parameters(model)
        optimizer = _create_optimizer(parameters, settings)
        self._step = training.TrainStep(self._compute_loss, optimizer, settings.clip)
        self._average = None
        if settings.average:
            self._average = WeightAverage(parameters, settings.average * settings.steps_per_epoch)
            optimizer.register_step_post_hook(self._average.update)

    def build_step_work(self, step_count: int) -> Work:
        """Return the work of `step_count` training steps on random batches."""
        starts = self._training_starts
        step = training.TrainStep(
            lambda indices: self._compute_loss(starts[indices]), self._step.optimizer, self._settings.clip
        )
        return training.build_training_work(step, len(starts), self._settings.batch_size, step_count)

    def run_epochs(self, history: list[Validation], use_graph: bool = False) -> None:
        """Train until the validation score stops improving, and leave the model with the best epoch's weights.

        Args:
            history: The list to which each epoch's validation is appended.
            use_graph: Capture the whole step in a CUDA graph.
        """
        settings = self._settings
        batches = self._iterate_batches()
        run_step = self._capture_step() if use_graph else self._step
        best_epoch = 0
        best_score = math.inf
        best_weights = self._model.state_dict()
        for epoch in range(1, settings.epochs + 1):
            self._model.train()
            first_step = (epoch - 1) * settings.steps_per_epoch
            for step_index in range(first_step, first_step + settings.steps_per_epoch):
                if step_index == first_step or step_index < settings.warmup_steps:
                    self._set_learning_rate(settings.compute_learning_rate(step_index))
                run_step(next(batches))
            with self._average.replace_parameters() if self._average else nullcontext():
                score = self.compute_score(self._validation_starts)
                history.append(Validation(time.time(), score))
                if score < best_score:
                    best_epoch = epoch
                    best_score = score
                    best_weights = copy.deepcopy(self._model.state_dict())
            if epoch - best_epoch >= settings.patience:
                break
        self._model.load_state_dict(best_weights)

    @torch.no_grad()
    def compute_score(self, window_starts: np.ndarray) -> float:
        """Return the mean of `train.monitor` over the observed targets of the windows at `window_starts`."""
        self._model.eval()
        settings = self._settings
        loss_function = _LOSSES[settings.loss if settings.monitor == "loss" else settings.monitor]
        channel_count = self._windows.shape[-1]
        batch_size = max(settings.batch_size, min(_MAX_SCORED_WINDOWS, _MAX_SCORED_CHANNEL_WINDOWS // channel_count))
        loss_sum: Any = 0
        target_count: Any = 0
        for starts in training.copy_to_device(window_starts).split(batch_size):
            forecasts, targets = self._compute_forecasts(starts)
            losses = loss_function(forecasts[-1], targets, reduction="none")
            if self._target_masks is not None:
                losses = losses[self._target_masks[starts]]
            loss_sum += losses.sum().double()
            target_count += losses.numel()
        return float(loss_sum / target_count)

    def _compute_forecasts(self, starts: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the model's forecasts of the windows at `starts`, and their targets."""
        inputs, targets = self._windows[starts].split(self._window_sizes, 1)
        output = self._model(inputs) if self._embeddings is None else self._model(inputs, self._embeddings[starts])
        return output if isinstance(output, list) else [output], targets

    def _compute_loss(self, starts: Tensor) -> Tensor:
        loss_function = _LOSSES[self._settings.loss]
        uses_bfloat16 = self._settings.precision == "bfloat16"
        with torch.autocast(starts.device.type, torch.bfloat16) if uses_bfloat16 else nullcontext():
            forecasts, targets = self._compute_forecasts(starts)
            if self._target_masks is None:
                losses = [loss_function(forecast, targets) for forecast in forecasts]
            else:
                mask = self._target_masks[starts]
                weights = mask / mask.sum().clamp(min=1)
                losses = [(loss_function(output, targets, reduction="none") * weights).sum() for output in forecasts]
        return sum(losses[1:], losses[0])

    def _iterate_batches(self) -> Iterator[Tensor]:
        """Yield the window starts of each step. The few windows that do not fill a batch are left out of a pass."""
        starts = self._training_starts
        batch_size = self._settings.batch_size
        while True:
            if self._settings.shuffle:
                starts = starts[torch.randperm(len(starts), device=starts.device)]
            yield from starts[len(starts) % batch_size :].split(batch_size)

    def _capture_step(self) -> Callable[[Tensor], Tensor]:
        """Return a step that replays a CUDA graph, which reads the batch and the learning rate from fixed tensors."""
        graph_starts = self._training_starts[: self._settings.batch_size].clone()
        # At a rate of zero, the warm-up calls leave the weights unchanged.
        self._step.optimizer.param_groups[0]["lr"] = torch.zeros((), device=graph_starts.device)
        replay_graph = self._step.capture(lambda: graph_starts)

        def replay_step(starts: Tensor) -> Tensor:
            graph_starts.copy_(starts)
            return replay_graph()

        return replay_step

    def _set_learning_rate(self, learning_rate: float) -> None:
        (group,) = self._step.optimizer.param_groups
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(learning_rate)
        else:
            group["lr"] = learning_rate


def _create_optimizer(parameters: list[nn.Parameter], settings: TrainSettings) -> torch.optim.Optimizer:
    options: dict[str, Any] = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay, "fused": True}
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, **options)
    optimizer_class = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.optimizer]
    return optimizer_class(parameters, **options)
