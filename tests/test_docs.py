"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
import typer
import yaml

import jaxts
from jaxts.cli import app
from jaxts.sweeps.config import load_sweep
from tests.tables import make_sine_frame, write_table

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    ("page", "count"),
    [
        ("README.md", 1),
        ("docs/forecasting.md", 1),
        ("docs/files.md", 1),
        ("docs/models.md", 2),
        ("docs/sweeps.md", 1),
        ("docs/extending.md", 2),
    ],
)
def test_the_quick_python_examples_run(page, count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("sensors", "sales"):
        write_table(make_sine_frame(120, 1), tmp_path / f"{name}.csv")
    names = {
        "frame": make_sine_frame(120, 1),
        "newer": make_sine_frame(140, 1),
        "x": np.ones((2, 16, 1), np.float32),
        "key": jax.random.key(0),
    }
    names |= {"jaxts": jaxts, "nn": nn, "train_times": np.arange(9.0), "times": np.arange(9.0, 12)}
    examples = blocks(page, "python")[:count]
    assert len(examples) == count
    for example in examples:
        exec(example, names)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_sweep_is_valid(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        words, command = shlex.split(line, comments=True), typer.main.get_command(app)
        if words[:1] == ["jaxts"]:
            while hasattr(command, "commands"):
                command = command.commands[words.pop(1)]
            assert command.make_context("jaxts", words[1:]).params is not None
    for keys in map(yaml.safe_load, blocks(page, "yaml")):
        assert "base" not in keys or load_sweep(keys).expand_variants()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]
