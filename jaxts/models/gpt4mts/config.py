"""GPT4MTS's settings, and its connection to BERT and GPT-2."""

from functools import lru_cache
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from pydantic import Field, PositiveInt

from jaxts.data.messages import format_count
from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.errors import JaxtsError
from jaxts.models.baselines import Linear, LinearConfig
from jaxts.models.gpt4mts.backbone import convert_gpt2_params
from jaxts.models.gpt4mts.model import GPT4MTS, Text, count_patches, sample_texts
from jaxts.models.gpt4mts.shortcut import fit_text_effects
from jaxts.models.least_squares import Ridge
from jaxts.models.protocols import CpuHints, EmbeddedInput, EmbeddingLookup, ModelConfig, ModelRequirements
from jaxts.models.variables import FROZEN, PRETRAINED, Variables, set_submodule_variables
from jaxts.models.window_dataset import WindowDataset
from jaxts.text.backbone import Backbone
from jaxts.text.embeddings import Embeddings
from jaxts.text.precision import Precision, resolve_precision
from jaxts.text.sentences import count_texts, embed_texts
from jaxts.text.weights import load_params

_TEXT_BANK_SIZE = 2048
_MAX_SHORTCUT_WINDOWS = 2**14
_MAX_SHORTCUT_VALUES = 2**23
_TOKENS_PER_STEP = 192
_VALIDATION_TOKEN_COUNT = 2**11


class GPT4MTSConfig(ModelConfig):
    """The fields of `GPT4MTS`, and its two language models. A run records their fingerprints, and accepts no others."""

    name: str = "gpt4mts"
    layers: int = Field(default=6, ge=1)
    patch: PositiveInt = 8
    stride: PositiveInt = 4
    dropout: float = Field(default=0.1, ge=0, lt=1)
    text: Text = "real"
    shortcut: bool = False
    ridge: Ridge = Ridge()
    backbone: str = Field(default="openai-community/gpt2", min_length=1)
    random_weights: bool = False
    text_encoder: str = Field(default="google-bert/bert-base-uncased", min_length=1)
    precision: Precision = "auto"
    fused_attention: bool = False
    fingerprint: str | None = None
    text_fingerprint: str | None = None
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("backbone", "text_encoder", "fused_attention")

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> GPT4MTS:
        architecture = self._get_gpt2().architecture
        if self.layers > architecture.layers:
            raise JaxtsError(f"model.layers={self.layers} is out of range: {self.backbone} has {architecture.layers}.")
        if (token_count := self._count_tokens(spec)) > architecture.positions:
            raise JaxtsError(
                f"{self.backbone} reads {architecture.positions} tokens, not {token_count}. Increase model.stride."
            )
        text_width = self._get_bert().architecture.width if self.embedded_input else 0
        fields = self.model_dump(include={"layers", "patch", "stride", "dropout", "text", "shortcut"})
        return GPT4MTS(spec.horizon, architecture, text_width=text_width, dtype=compute_dtype, **fields)

    def resolve_defaults(self, spec: DataSpec) -> Self:
        """Use about three patches, whatever the lookback, since GPT-2's cost is by the token."""
        stride = -(-spec.lookback // 4)
        return self.with_defaults(shortcut=True, stride=stride, patch=2 * stride)

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        token_count = count_patches(spec.lookback, self.patch, self.stride) * (spec.channels + 1)
        training_defaults = {
            "batch_size": max(2, _TOKENS_PER_STEP // token_count),
            "validation_windows": max(16, _VALIDATION_TOKEN_COUNT // token_count),
            "epochs": 6,
            "patience": 2,
            "steps_per_epoch": 20,
        }
        return ModelRequirements(
            spec.lookback,
            max_lookback=64,
            training_defaults=training_defaults if self.shortcut else {},
            cpu_hints=CpuHints(has_thin_products=True, min_prediction_size=128 // spec.channels),
        )

    def pin_dependencies(self, panel: Panel) -> Self:
        gpt2 = self._get_gpt2()
        pins = {"backbone": gpt2.name, "fingerprint": gpt2.fingerprint}
        if panel.known_text is None:
            return self.model_copy(update=pins | {"text": "none"}).with_default_precision("float32")
        if not any(panel.known_text):
            raise JaxtsError("Every text is empty. Name a column or a table with text, or leave the text out.")
        bert = self._get_bert()
        pins |= {"text_encoder": bert.name, "text_fingerprint": bert.fingerprint}
        return self.model_copy(update=pins | {"precision": resolve_precision(self.precision)})

    @property
    def embedding_precision(self) -> Precision:
        return self.precision

    def with_default_precision(self, precision: Precision) -> Self:
        return self.model_copy(update={"precision": precision}) if self.precision == "auto" else self

    @property
    def embedded_input(self) -> EmbeddedInput:
        return None if self.text == "none" else "text"

    def compute_embeddings(self, panel: Panel, origins: np.ndarray, spec: DataSpec) -> EmbeddingLookup | None:
        if self.text != "real":
            return None
        edge_count = len(panel.values) + 1
        start_counts = np.bincount((origins - spec.lookback).clip(0), minlength=edge_count)
        is_in_window = (start_counts - np.bincount(origins, minlength=edge_count)).cumsum()[:-1] > 0
        texts = np.where(is_in_window, np.asarray(panel.known_text), "")
        embeddings = self._embed_texts(texts)
        return lambda requested_origins: embeddings.take(requested_origins[..., None] + np.arange(-spec.lookback, 0))

    def describe_text(self, panel: Panel) -> list[str]:
        if panel.known_text is None:
            return ["No text is read, so the model is GPT4TS."]
        bert = self._get_bert()
        step_count = int((panel.known_text != "").sum())
        counts = count_texts(panel.known_text, bert)
        notes = [
            f"{step_count:,} of {len(panel.values):,} steps have text. "
            f"Of {format_count(counts.total, 'distinct text')}, "
            f"{counts.truncated:,} {'was' if counts.truncated == 1 else 'were'} cut at "
            f"{bert.architecture.positions} tokens."
        ]
        if counts.unknown:
            notes.append(
                f"{counts.unknown:,} of the texts are mostly unknown to {bert.name}. "
                "Try a multilingual model.text_encoder."
            )
        return notes

    def load_pretrained_variables(self, spec: DataSpec) -> Variables:
        return {PRETRAINED: {"gpt2": self._load_gpt2_variables(spec)[PRETRAINED]}}

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        gpt2_params = self._load_gpt2_variables(training.spec)["params"]
        variables = set_submodule_variables(variables, "gpt2", {"params": gpt2_params})
        if self.text in ("shuffled", "constant"):
            bank = self._embed_rows(training.panel, training.windows.sample_windows(_TEXT_BANK_SIZE).origins - 1)
            variables |= {FROZEN: {"bank": bank if self.text == "shuffled" else bank.mean(0, keepdims=True)}}
        if self.shortcut:
            variables = set_submodule_variables(variables, "shortcut", self._fit_shortcut(variables, training))
        return variables

    def _fit_shortcut(self, variables: Variables, training: WindowDataset) -> Variables:
        spec = training.spec
        linear_variables = LinearConfig(ridge=self.ridge).fit_closed_form({}, training)
        window_count = min(_MAX_SHORTCUT_WINDOWS, max(256, _MAX_SHORTCUT_VALUES // (spec.horizon * spec.channels)))
        dataset = training.sample_windows(window_count)
        forecasts = []
        actuals = []
        for batch, targets in dataset.iterate_batches():
            forecasts.append(np.asarray(Linear(spec.horizon).apply(linear_variables, batch)))
            actuals.append(np.where(True if targets.mask is None else targets.mask, targets.values, forecasts[-1]))
        last_rows = dataset.windows.origins - 1
        times = dataset.rows.times[last_rows]
        texts: Any = np.zeros((len(times), 1))
        if self.text == "real":
            texts = self._embed_rows(dataset.panel, last_rows)
        elif self.text != "none":
            texts = sample_texts(variables[FROZEN]["bank"], times)
        order = np.argsort(times, kind="stable")
        frozen = fit_text_effects(texts[order], np.concatenate(forecasts)[order], np.concatenate(actuals)[order])
        return set_submodule_variables({FROZEN: frozen}, "linear", linear_variables)

    def _embed_rows(self, panel: Panel, rows: np.ndarray) -> np.ndarray:
        return self._embed_texts(np.asarray(panel.known_text)[rows]).take(np.arange(len(rows)))

    def _embed_texts(self, texts: np.ndarray) -> Embeddings:
        return embed_texts(texts, self._get_bert(), self.precision, fused_attention=self.fused_attention)

    def _get_gpt2(self) -> Backbone:
        return Backbone(self.backbone, self.random_weights).pin_weights(self.fingerprint, "model.fingerprint")

    def _get_bert(self) -> Backbone:
        return Backbone(self.text_encoder, family="BERT").pin_weights(self.text_fingerprint, "model.text_fingerprint")

    def _count_tokens(self, spec: DataSpec) -> int:
        return count_patches(spec.lookback, self.patch, self.stride) * (2 if self.embedded_input else 1)

    def _load_gpt2_variables(self, spec: DataSpec) -> Variables:
        gpt2 = self._get_gpt2()
        return _load_converted_gpt2(gpt2, gpt2.fingerprint, self.layers, self._count_tokens(spec))


@lru_cache(maxsize=1)
def _load_converted_gpt2(gpt2: Backbone, fingerprint: str, layer_count: int, token_count: int) -> Variables:
    """`fingerprint` is part of the cache key, and tells apart weights that were replaced under one name."""
    return convert_gpt2_params(load_params(gpt2, layer_count, tokens=False), token_count)
