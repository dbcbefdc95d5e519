"""Commands that make data sets."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jaxts.cli.options import default_folder, option, reads_tables, write_result
from jaxts.errors import JaxtsError

_SUMMARIES, _RANKING = rb"(unique_id,)?ds,text,articles,basis", rb"(unique_id,)?ds,row,title,summary"

data = typer.Typer(help="Named data sets, and making your own.", no_args_is_help=True, rich_markup_mode=None)


@reads_tables
def summarize(
    reading: dict[str, Any],
    articles: Annotated[str, typer.Argument(help="A table with a date and a text, and any id and title, in each row.")],
    topic: Annotated[str | None, option("What the series is about; by default a column `topic`, or the id.")] = None,
    out: Annotated[Path | None, option("The CSV to write; by default standard output.")] = None,
    ranking: Annotated[Path | None, option("A CSV for each article's summary and rank.")] = None,
    model: Annotated[str, typer.Option(help="The hub model or folder that writes.")] = "google/flan-t5-base",
    ranker: Annotated[str, typer.Option(help="The one that ranks.")] = "sentence-transformers/all-MiniLM-L6-v2",
) -> None:
    """Turn dated articles into one text for each step and series. Steps are days unless --frequency says otherwise."""
    from jaxts.data.calendars.calendar import Calendar
    from jaxts.data.readers import ReadOptions
    from jaxts.data.readers.texts import read_texts
    from jaxts.reports.tables import to_csv
    from jaxts.text.generation import Ranker, Writer
    from jaxts.text.summaries import summarize_articles

    options, write_steps = ReadOptions.from_keywords(**reading), write_result(out, _SUMMARIES)
    write_ranking = write_result(ranking, _RANKING)
    texts = read_texts(articles, options, next(iter(options.text), None), ("eventrootcode", "topic"))
    if options.id and not texts.series.any():
        raise JaxtsError(f"There is no column {options.id!r}. Set id to the one that names each article's series.")
    found = summarize_articles(texts, Calendar(options.frequency or "D"), topic, Writer(model), Ranker(ranker))
    unnamed = [] if texts.series.any() else ["unique_id"]
    write_steps(to_csv(found.steps.drop(columns=unnamed).assign(model=model)), texts.notes)
    if ranking:
        write_ranking(to_csv(found.articles.drop(columns=unnamed).assign(model=model)), ())


@data.command("list")
def list_sets() -> None:
    """List the named data sets."""
    from jaxts.data.dataset_registry import NAMED_DATASETS, NAMED_TEXTS
    from jaxts.data.event_datasets import NAMED_EVENTS

    named: dict[str, Any] = NAMED_DATASETS | NAMED_TEXTS | NAMED_EVENTS
    for name, each in named.items():
        print(f"{name:<16}{each.description}")


@data.command()
@reads_tables
def prepare(
    reading: dict[str, Any],
    sources: Annotated[list[str], typer.Argument(help="Tables, folders of Parquet files, or one named data set.")],
    name: Annotated[str | None, option("By default the first source's. A folder may come before it.")] = None,
    split_by: Annotated[
        Literal["auto", "date", "series"], typer.Option(help="Split the series at common dates, or each by itself.")
    ] = "auto",
) -> None:
    """Write tables of any size as a TFDS data set, which data.source=tfds:NAME streams."""
    from jaxts.data.messages import format_count
    from jaxts.data.readers import ReadOptions
    from jaxts.data.streaming.writing import prepare_dataset

    name = name or re.sub(r"\W+", "_", default_folder(sources[0]).name, flags=re.ASCII)
    catalog, folder = prepare_dataset(sources, name, ReadOptions.from_keywords(**reading), split_by)
    for note in catalog.notes:
        print(f"Note: {note}")
    sizes = (
        f"{len(catalog.ids):,} series, {catalog.bounds[-1]:,} rows and {format_count(len(catalog.channels), 'column')}"
    )
    print(f"{sizes}, one row every {catalog.calendar.description}, are in {folder}.")
    print(f"Train on them with {shlex.quote(f'data.source=tfds:{name}')}")


@data.command()
def gdelt(
    exports: Annotated[list[Path], typer.Argument(help="Event exports of GDELT 1 or 2, zipped or not.")],
    out: Annotated[Path | None, option("The CSV to write; by default standard output.")] = None,
    region: Annotated[Literal["state", "country"], typer.Option(help="Where the action took place.")] = "state",
    code: Annotated[list[int] | None, option("A root code, 1 to 20; by default the ten of GPT4MTS's paper.")] = None,
    by_report: Annotated[bool, typer.Option("--by-report", help="Date events by when they were recorded.")] = False,
) -> None:
    """Sum GDELT's events into mentions, sources and articles for each day, region and root code."""
    from jaxts.data.gdelt import PAPER_CODES, sum_events

    write = write_result(out, rb"Date,Region,EventRootCode,NumMentions")
    write(sum_events(exports, region, code or PAPER_CODES, by_report).to_csv(index=False, lineterminator="\n"), ())
