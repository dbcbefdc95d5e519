"""Epochs, early stopping and checkpoints."""

import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np
from jax.sharding import Mesh

from jaxts.errors import JaxtsError
from jaxts.models.variables import Variables
from jaxts.runtime import distributed
from jaxts.runtime.platforms import get_peak_flops
from jaxts.training.checkpoints import Checkpoints
from jaxts.training.config import TrainConfig
from jaxts.training.cost_estimate import count_step_flops
from jaxts.training.monitor import Monitor
from jaxts.training.problem import TrainingProblem
from jaxts.training.progress import BestEpoch, History, TrainingProgress
from jaxts.training.signal_handling import defer_stop_signals
from jaxts.training.throughput import StepTimes, Throughput
from jaxts.training.trainer import Trainer, create_trainer

_SECONDS_PER_CALL = 1.0
_PROFILED_STEP_COUNT = 16
_MAX_LOSS_GROWTH = 100


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """The complete variables of the best epoch, and the record of the training. A closed-form fit has no epochs."""

    variables: Variables
    mesh: Mesh
    history: History = field(default_factory=list)
    best_epoch: int = 0
    resumed_from_step: int = 0
    throughput: Throughput = field(default_factory=StepTimes().compute_throughput)


def run_training(
    trainer: Trainer, seed: int, monitor: Monitor | None = None, checkpoint_directory: Path | None = None
) -> TrainingResult:
    """Train until the validation score stops improving, or for `train.epochs` if the problem has no validation.

    Args:
        trainer: The trainer.
        seed: The seed of the batch order and of dropout.
        monitor: Reports the progress; by default, nothing does.
        checkpoint_directory: Training resumes from the checkpoint there, and saves one before a signal stops it.

    Raises:
        JaxtsError: If training diverges, or a checkpoint cannot be read or written.
        KeyboardInterrupt: After SIGINT or SIGTERM.
    """
    checkpoints = Checkpoints(checkpoint_directory, trainer.flattener) if checkpoint_directory else None
    with monitor or Monitor(quiet=True) as active_monitor:
        try:
            return _TrainingLoop(trainer, seed, active_monitor, checkpoints).run()
        finally:
            if checkpoints:  # No write may outlive the lock on the directory.
                checkpoints.wait_for_write()


def solve_problem(
    problem: TrainingProblem, config: TrainConfig, seed: int, monitor: Monitor | None = None
) -> TrainingResult:
    """Apply `run_training` to `problem`, without checkpoints. A closed-form model keeps its variables."""
    trainer = create_trainer(problem, config)
    return run_training(trainer, seed, monitor) if trainer else TrainingResult(problem.variables, problem.mesh)


class _TrainingLoop:
    def __init__(self, trainer: Trainer, seed: int, monitor: Monitor, checkpoints: Checkpoints | None) -> None:
        self._trainer = trainer
        self._config = trainer.config
        self._monitor = monitor
        self._checkpoints = checkpoints
        state = trainer.create_state(seed)
        self._progress = TrainingProgress(state, BestEpoch(0, math.inf, trainer.get_trained_variables(state)))
        if checkpoints and (restored := checkpoints.restore(self._progress)):
            self._progress = restored
            restored.state = trainer.replicate_state(restored.state)
            restored.best = restored.best._replace(variables=self._complete_variables(restored.best.variables))
        elif trainer.problem.requirements.is_pretrained and trainer.problem.validate:
            variables = self._complete_variables(self._progress.best.variables)
            scores = distributed.broadcast_json(trainer.problem.validate(variables))
            self._progress.best = BestEpoch(0, scores[self._config.monitor], variables)
        self._step = int(self._progress.state.train.step)

    @cached_property
    def _peak_step_seconds(self) -> float | None:
        peak_flops = get_peak_flops(self._trainer.layout.mesh.devices.flat[0].device_kind)
        return peak_flops and count_step_flops(self._trainer, self._progress.state) / peak_flops

    @property
    def _last_step(self) -> int:
        last_epoch = min(self._config.epochs, self._progress.best.epoch + self._config.patience)
        return last_epoch * self._trainer.steps_per_epoch

    def run(self) -> TrainingResult:
        progress = self._progress
        first_step = self._step
        self._monitor.report_start(first_step)
        if first_step < self._last_step:
            with defer_stop_signals() as stop_requested, self._trainer.join_run_group():
                self._run_epochs(stop_requested)
            self._save_checkpoint(waits=True)
        throughput = self._compute_throughput()
        self._monitor.report_end(throughput)
        mesh = self._trainer.layout.mesh
        return TrainingResult(
            progress.best.variables, mesh, progress.history, progress.best.epoch, first_step, throughput
        )

    def _run_epochs(self, stop_requested: Any) -> None:
        trainer = self._trainer
        steps_per_epoch = trainer.steps_per_epoch
        start_time = time.perf_counter()
        self._progress.state, _ = trainer.run_steps(self._progress.state, 0)
        self._progress.times.compile_seconds += time.perf_counter() - start_time

        step_count = trainer.round_step_count(self._step, 1)
        profiled_step = self._step + step_count if self._config.profile else None
        steps_per_call = _PROFILED_STEP_COUNT if self._config.profile else 1
        last_checkpoint_time = time.monotonic()
        while self._step < self._last_step:
            next_step = self._step + step_count
            remaining_count = steps_per_epoch - next_step % steps_per_epoch
            next_step_count = trainer.round_step_count(next_step, min(steps_per_call, remaining_count))
            with self._monitor.profile_steps(self._step == profiled_step):
                seconds = self._run_steps(step_count, next_step_count)
            steps_per_call = int(np.clip(step_count * _SECONDS_PER_CALL / seconds, 1, trainer.max_steps_per_call))
            step_count = next_step_count
            self._monitor.report_progress(self._step, self._last_step, steps_per_epoch)
            if self._step % steps_per_epoch == 0:
                self._end_epoch()

            is_due = time.monotonic() - last_checkpoint_time >= self._config.checkpoint_seconds
            # Each process has its own clock and signals, and all must act alike.
            local_decisions = np.array([steps_per_call, is_due, stop_requested.is_set()], np.int32)
            steps_per_call, is_due, is_stopping = distributed.gather_arrays(local_decisions).max(0).tolist()
            if is_due or is_stopping:
                self._save_checkpoint(waits=bool(is_stopping))
                last_checkpoint_time = time.monotonic()
            if is_stopping:
                self._monitor.report_stop(self._step, is_saved=bool(self._checkpoints))
                raise KeyboardInterrupt

    def _run_steps(self, step_count: int, next_step_count: int) -> float:
        """Return the seconds that the steps took."""
        times = self._progress.times
        previous_wait = self._trainer.input_wait_seconds
        start_time = time.perf_counter()
        self._progress.state, is_finite = self._trainer.run_steps(self._progress.state, step_count, next_step_count)
        seconds = time.perf_counter() - start_time
        times.step_count += step_count
        times.step_seconds += seconds
        times.input_wait_seconds += self._trainer.input_wait_seconds - previous_wait
        self._step += step_count
        if not is_finite:
            self._raise_diverged("is no longer finite")
        return seconds

    def _end_epoch(self) -> None:
        trainer = self._trainer
        progress = self._progress
        state = progress.state
        epoch = self._step // trainer.steps_per_epoch
        first_loss = float(state.first_loss)
        loss = float(state.epoch_loss) / trainer.steps_per_epoch
        if loss > _MAX_LOSS_GROWTH * max(first_loss, 1):
            self._raise_diverged(f"grew from {first_loss:.3g} to {loss:.3g}")

        trained_variables = trainer.get_trained_variables(state)
        self._require_finite(trained_variables["params"])
        variables = self._complete_variables(trained_variables)
        validate = trainer.problem.validate
        scores = distributed.broadcast_json(validate(variables)) if validate else {}
        score = scores.get(self._config.monitor, scores.get("loss", -epoch))
        if not math.isfinite(score):
            self._raise_diverged("on validation data is not finite")
        if score < progress.best.score:
            progress.best = BestEpoch(epoch, score, variables)

        record: dict[str, float] = {"epoch": epoch, "step": self._step}
        optimizer = trainer.step.optimizer
        if not optimizer.has_own_learning_rate:
            record["learning_rate"] = float(optimizer.compute_learning_rate(trainer.hyperparameters, self._step - 1))
        record |= {"train/loss": loss} | {f"validation/{name}": value for name, value in scores.items()}
        progress.history.append(record)
        progress.state = state._replace(epoch_loss=trainer.replicate_state(np.float32(0)))
        self._monitor.report_epoch(record, bool(validate) and progress.best.epoch == epoch, self._compute_throughput())

    def _complete_variables(self, trained_variables: Variables) -> Variables:
        return self._trainer.problem.complete_variables(self._trainer.variables | trained_variables)

    def _compute_throughput(self) -> Throughput:
        return self._progress.times.compute_throughput(self._trainer.batch_size, self._peak_step_seconds)

    def _save_checkpoint(self, waits: bool) -> None:
        if self._checkpoints:
            self._require_finite(self._progress.state.train.params)
            self._checkpoints.save(self._progress, waits)

    def _require_finite(self, weights: Any) -> None:
        """A step's loss precedes its update, so it may be finite when the weights are not."""
        if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(weights)):
            self._raise_diverged("would not be finite with the new weights")

    def _raise_diverged(self, symptom: str) -> NoReturn:
        raise JaxtsError(
            f"Training diverged by step {self._step:,}: the loss {symptom}. Lower train.learning_rate or set "
            "train.clip, and train into a new directory. Any earlier checkpoint is intact."
        )
