"""Choosing settings by their validation score, with Optuna's TPE sampler.

Only the trials' own directories are stored: the sampler is seeded, so given the same scores it repeats its choices.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd

from jaxts.errors import JaxtsError
from jaxts.sweeps.config import SearchConfig, SearchRange, SweepConfig, Variant

# It is fixed, so that the choices do not depend on the machine.
_CONCURRENT_TRIAL_COUNT = 4


def search_settings(
    sweep: SweepConfig,
    search: SearchConfig,
    lower_is_better: bool,
    score_trials: Callable[[list[Variant]], list[float]],
) -> tuple[Variant, pd.DataFrame]:
    """Return the best trial, and a table of all.

    Args:
        sweep: The sweep, whose base the trials change.
        search: The space and the number of trials.
        lower_is_better: The direction of the score.
        score_trials: Runs variants and returns their validation scores, with NaN for any that fails.

    Raises:
        JaxtsError: If Optuna is absent, the space changes what is scored, or every trial fails.
    """
    try:
        import optuna
    except ImportError:
        raise JaxtsError('A search needs Optuna. In the checkout, run: pip install ".[search]"') from None
    _validate_space(sweep, search)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    direction: Any = "minimize" if lower_is_better else "maximize"
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), direction=direction)
    rows = []
    for first_number in range(0, search.trials, _CONCURRENT_TRIAL_COUNT):
        trials = [study.ask() for _ in range(min(_CONCURRENT_TRIAL_COUNT, search.trials - first_number))]
        variants = {}
        for trial in trials:
            name = f"trial {trial.number}"
            changes = {key: _suggest_value(trial, key, values) for key, values in search.space.items()}
            rows.append({"variant": name, **changes, "validation": float("nan")})
            with suppress(JaxtsError):  # Values that are each allowed, but not together.
                variants[trial.number] = sweep.create_variant(name, changes)
        for number, score in zip(variants, score_trials(list(variants.values())), strict=True):
            rows[number]["validation"] = score
        for trial in trials:
            score = rows[trial.number]["validation"]
            if pd.isna(score):
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, score)
    table = pd.DataFrame(rows)
    if table["validation"].isna().all():
        raise JaxtsError("No trial has a validation score. See error.txt in their directories.")
    best_row = rows[study.best_trial.number]
    return sweep.create_variant(best_row["variant"], {key: best_row[key] for key in search.space}), table


def _validate_space(sweep: SweepConfig, search: SearchConfig) -> None:
    scored_settings = sweep.create_variant("", {}).config.data.get_scoring_settings()
    for key, values in search.space.items():
        for value in (values.low, values.high) if isinstance(values, SearchRange) else values:
            if sweep.create_variant("search", {key: value}).config.data.get_scoring_settings() != scored_settings:
                raise JaxtsError(f"{key} changes what is scored, so trials could not be compared. Use a grid for it.")


def _suggest_value(trial: Any, key: str, values: SearchRange | list[Any]) -> Any:
    if not isinstance(values, SearchRange):
        return values[trial.suggest_categorical(key, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    return float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")
