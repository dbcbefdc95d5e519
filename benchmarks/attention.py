"""The attention of GPT-2's last token over TimeCMA's prompts: `python -m benchmarks.attention timecma/ili_24`."""

from typing import Annotated

import numpy as np
import typer

from jaxts.evaluation.significance import compute_t_interval
from jaxts.models.timecma import TimeCMAConfig
from jaxts.runs.config import load_config
from jaxts.runtime.devices import configure_jax
from jaxts.tasks.forecasting.task import ForecastTask
from jaxts.text.embeddings import compute_last_token_attention

_PART_NAMES = ("first token", "dates", "values", "ending")


def main(recipe: str, prompt_count: Annotated[int, typer.Option("--prompts")] = 28) -> None:
    """Print each part's share of the last block's attention and of the tokens, over prompts of every channel."""
    configure_jax()
    config = load_config(recipe)
    if not isinstance(config.model, TimeCMAConfig):
        raise typer.BadParameter(f"{recipe} has model.name={config.model.name!r}; expected timecma.")
    data = ForecastTask.from_config(config).data
    training_origins = data.origins["train"]
    origins = training_origins[np.linspace(0, len(training_origins) - 1, prompt_count).astype(int)]
    attention_shares = []
    token_shares = []
    for index, origin in enumerate(origins):
        channel = index % data.spec.channels
        tokens, attention = compute_last_token_attention(
            data.targets, origin, channel, data.spec.lookback, config.model.prompt
        )
        parts = np.split(attention, [1, tokens.index(" were") + 1, tokens.index(" every")])
        attention_shares.append([part.sum() for part in parts])
        token_shares.append([len(part) / len(tokens) for part in parts])
    for index, name in enumerate(_PART_NAMES):
        mean, low, high = compute_t_interval(np.array(attention_shares, float)[:, index])
        token_share = np.mean(token_shares, axis=0)[index]
        print(f"{name}: {mean:.3f} of the attention ({low:.3f} to {high:.3f}), on {token_share:.3f} of the tokens")


if __name__ == "__main__":
    typer.run(main)
