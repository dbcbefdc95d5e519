"""GPT4MTS's text pipeline: from dated articles to one text for each step and series."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.gdelt import ROOT_CODES
from jaxts.data.readers.texts import DatedTexts
from jaxts.data.readers.vocabulary import is_missing
from jaxts.errors import JaxtsError

TextGenerator = Callable[[Sequence[str]], list[str]]
TextEmbedder = Callable[[Sequence[str]], np.ndarray]

_MAX_ARTICLES_READ = 10
_MAX_ARTICLES_USED = 5
_MAX_ARTICLE_CHARACTERS = 8000
_MAX_TITLE_CHARACTERS = 200
# An article is irrelevant below this fraction of the best one's similarity to the topic.
_MIN_RELATIVE_SIMILARITY = 0.4
# A generated text is rejected below any of these.
_MIN_WORD_COUNT = 4
_MIN_DISTINCT_WORD_FRACTION = 0.5
_MIN_SOURCE_SIMILARITY = 0.3
_STEP_COLUMNS = ["unique_id", "ds"]


class Summaries(NamedTuple):
    """`steps` has a text for each step and series. `articles` has each article's summary, similarity and rank."""

    steps: pd.DataFrame
    articles: pd.DataFrame


def summarize_articles(
    texts: DatedTexts, calendar: Calendar, topic: str | None, generate: TextGenerator, embed: TextEmbedder
) -> Summaries:
    """Summarize the most relevant articles of each step and series.

    Args:
        texts: The articles.
        calendar: The length of a step.
        topic: The topic by which articles are ranked. None takes each series' topic from `texts`.
        generate: A function from prompts to generated texts.
        embed: A function from texts to unit vectors.

    Raises:
        JaxtsError: If every article is empty, a series has no topic, or the steps of `calendar` have no fixed ends.
    """
    articles = _select_articles(texts, calendar, topic)
    # This short step comes first because it loads both models, and so reports a wrong name early.
    topic_vectors = _embed_topics(articles["topic"], generate, embed)
    articles["summary"] = generate([f"summarize: {text}" for text in articles["text"]])
    articles["summary"] = articles["summary"].where(articles["summary"] != "", articles["title"])
    summary_vectors = embed(articles["summary"].tolist())
    articles = _rank_articles(articles.assign(similarity=(summary_vectors * topic_vectors).sum(1)))
    steps = _merge_summaries(articles[articles["used"]], summary_vectors, generate, embed)
    article_columns = [*_STEP_COLUMNS, "row", "title", "summary", "similarity", "rank", "used"]
    return Summaries(steps, articles[article_columns].reset_index(drop=True))


def _embed_topics(topics: pd.Series, generate: TextGenerator, embed: TextEmbedder) -> np.ndarray:
    """Embed a hypothetical summary of each of `topics`, after the topic itself, which a small model may omit."""
    topic_codes, distinct_topics = pd.factorize(topics)
    summaries = generate([f"Write a short news summary about this topic: {topic}" for topic in distinct_topics])
    queries = [f"{topic}. {summary}" for topic, summary in zip(distinct_topics, summaries, strict=True)]
    return embed(queries)[topic_codes]


def _rank_articles(articles: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `rank` and `used` from `similarity`, and sort each step's articles by rank."""
    step_similarities = articles.groupby(_STEP_COLUMNS)["similarity"]
    ranks = step_similarities.rank(method="first", ascending=False).astype(int)
    is_relevant = articles["similarity"] >= _MIN_RELATIVE_SIMILARITY * step_similarities.transform("max")
    is_used = (ranks == 1) | ((ranks <= _MAX_ARTICLES_USED) & is_relevant)
    return articles.assign(rank=ranks, used=is_used).sort_values([*_STEP_COLUMNS, "rank"])


def _merge_summaries(
    articles: pd.DataFrame, summary_vectors: np.ndarray, generate: TextGenerator, embed: TextEmbedder
) -> pd.DataFrame:
    """Generate one text for each step from the summaries of `articles` or, if that is rejected, from their titles."""
    groups = articles.groupby(_STEP_COLUMNS)
    steps = groups.agg(summaries=("summary", list), titles=("title", list), articles=("rank", "size")).reset_index()
    steps["text"] = generate([_format_merge_prompt(summaries) for summaries in steps["summaries"]])
    steps["basis"] = "summaries"

    source_vectors = np.array([summary_vectors[group.index].mean(0) for _, group in groups])
    source_norms = np.linalg.norm(source_vectors, axis=1) + 1e-9
    source_similarities = (embed(steps["text"].tolist()) * source_vectors).sum(1) / source_norms
    is_rejected = steps["text"].map(_is_degenerate) | (source_similarities < _MIN_SOURCE_SIMILARITY)

    title_lists = steps["titles"][is_rejected].tolist()
    title_texts = generate([_format_merge_prompt(titles) for titles in title_lists])
    fallback_texts = [
        " ".join(titles) if _is_degenerate(text) else text
        for text, titles in zip(title_texts, title_lists, strict=True)
    ]
    steps.loc[is_rejected, "text"] = np.array(fallback_texts, object)
    steps.loc[is_rejected, "basis"] = "titles"
    return steps[[*_STEP_COLUMNS, "text", "articles", "basis"]]


def _format_merge_prompt(texts: list[str]) -> str:
    return "summarize: " + " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in texts)


def _is_degenerate(text: str) -> bool:
    words = text.lower().split()
    return len(words) < _MIN_WORD_COUNT or len(set(words)) < _MIN_DISTINCT_WORD_FRACTION * len(words)


def _select_articles(texts: DatedTexts, calendar: Calendar, topic: str | None) -> pd.DataFrame:
    """Return each step's earliest distinct articles. A title replaces a missing body, and a first sentence a title."""
    titles = pd.Series(texts.get_column("title", "headline"))
    bodies = pd.Series(texts.texts).str[:_MAX_ARTICLE_CHARACTERS]
    bodies = bodies.mask(bodies.map(is_missing), titles)
    first_sentences = bodies.str.split(r"(?<=[.!?])\s", n=1).str[0].str[:_MAX_TITLE_CHARACTERS]
    times = texts.times if texts.ends is None else texts.ends.where(texts.ends.notna(), texts.times)
    articles = pd.DataFrame(
        {
            "unique_id": texts.series,
            "ds": _find_step_ends(times, calendar),
            "time": times,
            "text": bodies,
            "title": titles.mask(titles == "", first_sentences),
            "topic": _find_topics(texts, topic),
            "row": texts.table.row_numbers,
        }
    )
    articles = articles[~bodies.map(is_missing)].sort_values([*_STEP_COLUMNS, "time", "text"])
    articles = articles.drop_duplicates([*_STEP_COLUMNS, "text"])
    if articles.empty:
        raise JaxtsError("Every article is empty. Name the column that holds them with --text.")
    return articles.groupby(_STEP_COLUMNS).head(_MAX_ARTICLES_READ).reset_index(drop=True)


def _find_step_ends(times: pd.Index, calendar: Calendar) -> pd.Index:
    """Return the end of the step that contains each of `times`, at which all of the step's articles are known."""
    if not isinstance(times, pd.DatetimeIndex):
        return pd.Index(np.ceil(times).astype(np.int64))
    if calendar.is_intraday:
        return times + (-times.as_unit("us").asi8 % calendar.microseconds).astype("timedelta64[us]")
    if calendar.multiple > 1:
        raise JaxtsError(
            f"Steps of {calendar.description} have no fixed ends. Set --frequency to a day, week or month."
        )
    days = times.tz_localize(None).normalize()
    end_alias = f"{calendar.unit[0]}E" if calendar.unit in ("MS", "QS", "YS") else calendar.alias or "D"
    return days if end_alias == "D" else days - pd.Timedelta(days=1) + pd.tseries.frequencies.to_offset(end_alias)


def _find_topics(texts: DatedTexts, topic: str | None) -> np.ndarray:
    """Return each article's topic: `topic`, a column, the name of a GDELT root code, or a series id that has a word."""
    if topic:
        return np.full(len(texts.texts), topic, object)
    column_topics = pd.Series(texts.get_column("topic", "description")).replace("", None)
    root_codes = pd.to_numeric(pd.Series(texts.get_column("eventrootcode")), errors="coerce")
    worded_ids = pd.Series(texts.series).where(lambda ids: ids.str.contains(r"[^\W\d]{3}"))
    topics = column_topics.groupby(texts.series).transform("first")
    topics = topics.fillna(root_codes.map(ROOT_CODES)).fillna(worded_ids)
    if topics.isna().any():
        raise JaxtsError(
            "Articles are ranked by their similarity to a topic. Describe it with --topic, or in a column `topic`."
        )
    return topics.to_numpy(object)
