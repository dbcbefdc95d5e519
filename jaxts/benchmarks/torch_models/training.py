"""The PyTorch side of a case, with its data already in tensors on the device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from jaxts.benchmarks.case import ACCELERATOR_STEPS, Validation, Work

_WARMUP_CALL_COUNT = 3
_MMAP_THRESHOLD_BYTES = 32_000_000


@dataclass(frozen=True)
class TrainStep:
    """An update by `optimizer` on `compute_loss`, which maps the indices of a batch's examples to a scalar."""

    compute_loss: Callable[[Tensor], Tensor]
    optimizer: torch.optim.Optimizer
    max_gradient_norm: float | None = None

    def __call__(self, indices: Tensor) -> Tensor:
        """Update the parameters on the batch at `indices`, and return its loss without waiting for the device."""
        self.optimizer.zero_grad()
        loss = self.compute_loss(indices)
        loss.backward()
        if self.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], self.max_gradient_norm, foreach=True)
        self.optimizer.step()
        return loss.detach()

    def capture(self, get_indices: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Record `get_indices` and the whole step in one CUDA graph. See `capture_graph`."""
        for group in self.optimizer.param_groups:
            group["capturable"] = True
        return capture_graph(lambda: self(get_indices()))


def configure_device() -> torch.device:
    """Return the GPU if there is one, and give its matrix products TF32, which JAX uses there by default."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.set_float32_matmul_precision("high")
    return torch.device("cuda")


def copy_to_device(array: np.ndarray) -> Tensor:
    """Return `array` as a tensor on the device. On a CPU they share their memory."""
    return torch.from_numpy(array).to(configure_device())


def create_windows(values: np.ndarray, length: int) -> Tensor:
    """Copy [rows, channels] to the device, and return a view of it as [windows, length, channels]."""
    return copy_to_device(values).unfold(0, length, 1).transpose(1, 2)


def wait_for_tensor(tensor: Tensor) -> None:
    """Block until `tensor` is computed."""
    if tensor.is_cuda:
        torch.cuda.synchronize()


def prepare_model(model: nn.Module, use_compile: bool) -> nn.Module:
    """Move `model` to the device, compile it in place if `use_compile`, and return it."""
    model.to(configure_device())
    if use_compile:
        model.compile(mode="reduce-overhead" if torch.cuda.is_available() else None)
    return model


def get_trained_parameters(model: nn.Module) -> list[nn.Parameter]:
    """Return the parameters of `model` that are not frozen."""
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def enable_memory_reuse() -> None:
    """Free a large block. After that, glibc reuses memory instead of mapping more, which can halve PyTorch's time."""
    torch.ones(_MMAP_THRESHOLD_BYTES, dtype=torch.uint8)


def run_steps(step: TrainStep, batches: Iterable[Tensor]) -> None:
    """Take a step on each of `batches` of example indices, and wait for the last."""
    for indices in batches:
        loss = step(indices)
    wait_for_tensor(loss)


def capture_graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record `function` in a CUDA graph, and return a function that replays it and returns its output tensor."""
    # Lazy initialization, such as that of the optimizer's state, must happen before the capture, on a side stream.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARMUP_CALL_COUNT):
            function()
    torch.cuda.current_stream().wait_stream(stream)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = function()

    def replay_graph() -> Tensor:
        graph.replay()
        return output

    return replay_graph


def build_training_work(step: TrainStep, example_count: int, batch_size: int, step_count: int) -> Work:
    """Return the work of `step_count` steps, or of more on a GPU, on random batches of `example_count` examples."""
    enable_memory_reuse()
    device = configure_device()
    if torch.cuda.is_available():
        step_count = max(step_count, ACCELERATOR_STEPS)

    def run_random_steps() -> None:
        run_steps(step, torch.randint(example_count, (step_count, batch_size), device=device))

    def capture_step() -> Work:
        # The graph samples its own batch, so a step is one launch.
        replay_graph = step.capture(lambda: torch.randint(example_count, (batch_size,), device=device))

        def replay_steps() -> None:
            for _ in range(step_count):
                loss = replay_graph()
            if not loss.isfinite():
                raise FloatingPointError(f"The captured step's loss is {loss.item()}; expected a finite value.")

        return Work(replay_steps, step_count)

    return Work(run_random_steps, step_count, capture_step)


def build_prediction_work(
    model: nn.Module, predict_batch: Callable[[slice], Tensor], example_count: int, batch_size: int
) -> Work:
    """Return the work of predicting `example_count` examples and copying the results to the host.

    Args:
        model: The model that `predict_batch` calls.
        predict_batch: Maps a range of examples to their predictions.
        example_count: The number of examples.
        batch_size: The size at which a CPU is fastest. A GPU takes all examples at once.
    """
    model.eval()
    enable_memory_reuse()
    if torch.cuda.is_available():
        batch_size = example_count
    batches = [slice(start, min(start + batch_size, example_count)) for start in range(0, example_count, batch_size)]

    @torch.inference_mode()
    def run_prediction() -> Tensor:
        return torch.cat([predict_batch(batch).clone() for batch in batches]).cpu()

    def capture_prediction() -> Work:
        with torch.no_grad():
            replay_graph = capture_graph(lambda: predict_batch(slice(0, example_count)))
        return Work(lambda: replay_graph().cpu(), example_count)

    return Work(run_prediction, example_count, capture_prediction)


def build_embedding_work(model: nn.Module, token_ids: Tensor, token_index: int, use_compile: bool) -> Work:
    """Return the work of embedding `token_ids`, [batches, batch, tokens], as the last state at `token_index`."""
    prepare_model(model.eval(), use_compile)
    token_ids = token_ids.to(configure_device())
    text_count = token_ids.shape[0] * token_ids.shape[1]

    def embed_batches() -> Tensor:
        return torch.cat([model(batch).last_hidden_state[:, token_index].clone() for batch in token_ids])

    @torch.inference_mode()
    def run_embedding() -> Tensor:
        return embed_batches().cpu()

    def capture_embedding() -> Work:
        with torch.no_grad():
            replay_graph = capture_graph(embed_batches)
        return Work(lambda: replay_graph().cpu(), text_count)

    return Work(run_embedding, text_count, capture_embedding)


def build_run_work(run_training: Callable[[list[Validation], bool], None]) -> Work:
    """Return the work of a whole run. `run_training` takes the history to append to, and whether to capture a graph."""
    enable_memory_reuse()
    history: list[Validation] = []
    captured_work = Work(partial(run_training, history, True), 1)
    return Work(partial(run_training, history, False), 1, lambda: captured_work, history=history)
