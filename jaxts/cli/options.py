"""Arguments and options that several commands take."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import as_path, require_writable, write_file_atomically


def option(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Overrides, such as train.epochs=3 seed=1.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        parser=as_path, metavar="FOLDER", help="On a disk or gs://; by default under runs/. A run there is resumed."
    ),
]
Run = Annotated[Path, typer.Argument(parser=as_path, metavar="RUN", help="The folder of a run or of a saved model.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run the model's Python module although you did not train it here.")
]
UserModule = Annotated[
    str | None,
    typer.Option("--model", metavar="FILE.py:CLASS", help="Your module, if it was trained in a notebook or has moved."),
]
Quantiles = Annotated[list[str] | None, option("Quantiles to add, such as 0.1,0.5,0.9.")]

_READING = {
    "time": Annotated[str | None, option("The column of dates or step numbers.")],
    "id": Annotated[str | None, option("The column that names each row's series.")],
    "text": Annotated[
        list[str] | None, option("A column to keep as text; for gpt4mts, that or a table of dated texts.")
    ],
    "missing": Annotated[list[str] | None, option("A code that means no value, such as -200; `none` infers no code.")],
    "date_order": Annotated[str | None, option("What comes first in a date such as 01/02/03: day, month or year.")],
    "decimal": Annotated[str | None, option("The decimal mark.")],
    "frequency": Annotated[str | None, option("The time step, such as 15min or daily.")],
    "aggregate": Annotated[str | None, option("How several rows within a step combine: sum, mean or last.")],
    "absent": Annotated[str | None, option("What a step without a row means: zero or missing.")],
    "holidays": Annotated[str | None, option("A country, such as US or DE-BY, whose holidays are known covariates.")],
    "sheet": Annotated[str | None, option("A workbook's sheet.")],
    "encoding": Annotated[str | None, option("A text file's encoding.")],
    "header": Annotated[bool | None, typer.Option("--header/--no-header", help="Whether there is a row of names.")],
}


_PROCESSES = {
    "coordinator": Annotated[str | None, option("HOST:PORT of process 0. Under Slurm and on a TPU slice it is found.")],
    "processes": Annotated[int | None, option("How many processes take part; 1 keeps this one apart.")],
    "process_id": Annotated[int | None, option("This one's number, from 0.")],
}


def _with_options(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds options to a command, which gets those that were given as its first argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        first, *own = inspect.signature(command).parameters.values()

        @wraps(command)
        def extended(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in options}
            command(**{first.name: {name: each for name, each in given.items() if each not in (None, [])}}, **arguments)

        kind = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, kind, default=None, annotation=each) for name, each in options.items()]
        extended.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        extended.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return extended

    return decorate


reads_tables, spans_processes = _with_options(_READING), _with_options(_PROCESSES)


def parse_quantiles(texts: list[str] | None) -> list[float]:
    """Return the levels in the values of `--quantiles`."""
    from jaxts.evaluation.distribution import parse_quantile

    return [parse_quantile(part) for text in texts or () for part in text.replace(",", " ").split()]


def start(processes: dict[str, Any]) -> None:
    from jaxts.runtime.devices import configure_jax
    from jaxts.runtime.distributed import connect_processes

    configure_jax()
    connect_processes(**processes)


def default_folder(source: str) -> Path:
    return Path("runs", Path(source.removeprefix("tfds:")).name.partition(".")[0] or "table")


def write_result(out: Path | None, header: bytes) -> Callable[[str, Iterable[str]], None]:
    """A function that writes a table and prints its notes. Only a file with the same `header` may be replaced."""
    if out and out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if not re.match(header, file.readline(64)):
                raise JaxtsError(f"{out} exists and is not such a result, so it would be lost. Choose another file.")
    if out:
        require_writable(out)

    def write(table: str, notes: Iterable[str]) -> None:
        for note in notes:
            print(f"Note: {note}", file=sys.stderr)
        if out:
            write_file_atomically(out, table)
        else:
            sys.stdout.write(table)

    return write
