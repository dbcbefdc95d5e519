"""One process of `benchmarks.commands`. Its last line of output has the durations that it measured, as JSON."""

import json
import os
import sys
import time
from typing import Any


def time_command(*arguments: str) -> dict[str, float]:
    """Run `jaxts arguments`, and return the seconds from the start of the process to the end of any first step."""
    from jaxts.cli import main
    from jaxts.runtime.process import configure_command_process

    durations: dict[str, float] = {}
    configure_command_process()
    if arguments[0] != "predict":
        from jaxts.training.monitor import Monitor

        report_progress = Monitor.report_progress

        def record_progress(*progress: Any) -> None:
            durations.setdefault("first_step", time.time() - float(os.environ["PROCESS_START_TIME"]))
            report_progress(*progress)

        Monitor.report_progress = record_progress  # type: ignore[assignment, method-assign]
    try:
        main(arguments)
    except SystemExit as system_exit:
        if system_exit.code:
            raise
    return durations


def time_python_calls(task: str, arguments: str) -> dict[str, float]:
    """Return the seconds of the second of two equal calls, to fit and to predict. `arguments` is JSON."""
    import pandas as pd

    import jaxts

    paths, options = json.loads(arguments)
    frames = [pd.read_csv(path) for path in paths]
    fit_model = getattr(jaxts, task.replace("forecast", "fit"))
    durations = {}
    for _ in range(2):
        start_time = time.perf_counter()
        model = fit_model(*frames, **options)
        durations["fit"] = time.perf_counter() - start_time
    for _ in range(2):
        start_time = time.perf_counter()
        model.predict(frames[-1])
        durations["predict"] = time.perf_counter() - start_time
    return durations


if __name__ == "__main__":
    print(json.dumps(time_command(*sys.argv[2:]) if sys.argv[1] == "command" else time_python_calls(*sys.argv[2:])))
