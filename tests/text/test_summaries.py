"""The pipeline from articles to one text for each step."""

import io

import numpy as np
import pandas as pd
import pytest

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.readers import ReadOptions
from jaxts.data.readers.texts import read_texts
from jaxts.errors import JaxtsError
from jaxts.text.backbone import Backbone
from jaxts.text.generation import Writer
from jaxts.text.summaries import summarize_articles

WRITER_NAME = "google/flan-t5-small"
ARTICLES = pd.DataFrame(
    [
        ("2024-03-04 08:00", "Cake of the week", "Mix the flour with sugar and eggs, then bake the cake for an hour."),
        ("2024-03-04 09:00", "Oil climbs", "Crude oil prices rose five percent after producers agreed to cut output."),
        (
            "2024-03-04 17:00",
            "Petrol dearer",
            "Drivers pay more for gasoline as refineries close and fuel stocks fall.",
        ),
        (
            "2024-03-06 10:00",
            "Oil slips back again",
            "Oil prices fell on Wednesday as demand for fuel weakened in Asia.",
        ),
    ],
    columns=["date", "title", "text"],
)


def echo_prompts(prompts):
    return [prompt.partition(": ")[2] for prompt in prompts]


def embed_keywords(texts):
    counts = [[sum(word in text.lower() for word in ("oil", "fuel")), "cake" in text, 0.1] for text in texts]
    return np.array(counts) / np.linalg.norm(counts, axis=1, keepdims=True)


def summarize_table(articles=ARTICLES, frequency="D", generate=echo_prompts, topic="oil"):
    texts = read_texts(articles, ReadOptions())
    return summarize_articles(texts, Calendar(frequency), topic, generate, embed_keywords)


@pytest.fixture
def arguments(tmp_path):
    """The command that summarizes `ARTICLES` with real models."""
    try:
        Backbone(WRITER_NAME).fetch_file("config.json")
    except JaxtsError as error:
        pytest.skip(str(error))
    ARTICLES.to_csv(tmp_path / "articles.csv", index=False)
    return "summarize", tmp_path / "articles.csv", "--topic", "oil and fuel prices", "--model", WRITER_NAME


@pytest.mark.parametrize(("frequency", "end"), [("W", "2024-03-10"), ("W-WED", "2024-03-06"), ("MS", "2024-03-31")])
def test_text_is_dated_by_end_of_step(frequency, end):
    assert summarize_table(frequency=frequency).steps["ds"].tolist() == [pd.Timestamp(end)]


def test_irrelevant_article_is_excluded():
    assert "cake" not in summarize_table().steps["text"][0]


def test_ten_articles_are_read_and_five_are_used():
    articles = pd.DataFrame({"date": "2024-03-04", "text": [f"Report {index} on oil and fuel" for index in range(14)]})

    summaries = summarize_table(articles)

    assert summaries.articles["used"].tolist() == [True] * 5 + [False] * 5
    assert summaries.steps["articles"].tolist() == [5]


def test_titles_replace_degenerate_summary():
    def repeat_word_in_first_step(prompts):
        texts = echo_prompts(prompts)
        return ["so so so so so" if "Crude" in text and "Drivers" in text else text for text in texts]

    steps = summarize_table(generate=repeat_word_in_first_step).steps

    assert steps["basis"].tolist() == ["titles", "summaries"]
    assert steps["text"][0] == "Oil climbs. Petrol dearer."


def test_missing_topic_is_rejected():
    with pytest.raises(JaxtsError, match="--topic"):
        summarize_table(topic=None)


def test_series_id_is_default_topic():
    articles = summarize_table(ARTICLES.assign(unique_id=["cake", "oil", "cake", "oil"]), topic=None).articles

    assert articles[articles["used"]]["title"].tolist() == ["Cake of the week", "Oil climbs", "Oil slips back again"]


def test_real_models_summarize_only_relevant_articles(command, arguments, tmp_path):
    status, output, _ = command(*arguments, "--ranking", tmp_path / "ranks.csv")

    assert status == 0
    steps = pd.read_csv(io.StringIO(output))
    ranks = pd.read_csv(tmp_path / "ranks.csv").set_index("title")
    assert steps["ds"].tolist() == ["2024-03-04", "2024-03-06"]
    assert set(steps["model"]) == {WRITER_NAME}
    assert ranks.loc["Cake of the week", ["rank", "used"]].tolist() == [3, False]
    assert "cake" not in steps["text"][0].lower()
    assert "oil" in steps["text"][1].lower()


def test_second_command_loads_no_model(command, arguments, monkeypatch):
    _, expected, _ = command(*arguments)
    monkeypatch.setattr(Writer.__base__, "_tokenizer_and_model", None)

    status, actual, _ = command(*arguments)

    assert status == 0
    assert actual == expected


def test_command_does_not_overwrite_articles(command, arguments, tmp_path):
    _, _, errors = command(*arguments, "--out", tmp_path / "articles.csv")

    assert "would be lost" in errors
