"""TimeCMA's settings, and its connection to GPT-2."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jax.typing import DTypeLike
from pydantic import Field, NonNegativeInt, PositiveInt

from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.layers.transformer import ATTENTION
from jaxts.models.diagnostics import Diagnostic, Heatmap
from jaxts.models.protocols import CpuHints, EmbeddedInput, EmbeddingLookup, ModelConfig, ModelRequirements
from jaxts.models.timecma.diagnostics import describe_attention, describe_channels
from jaxts.models.timecma.model import FUSED, Control, Fusion, TimeCMA
from jaxts.models.variables import FROZEN, Variables, collect_intermediates, compute_intermediates
from jaxts.models.window_dataset import WindowDataset
from jaxts.text.backbone import Backbone
from jaxts.text.config import PromptConfig
from jaxts.text.embeddings import compute_last_token_attention, embed_windows
from jaxts.text.precision import Precision, resolve_precision
from jaxts.text.prompts import get_required_history_length

# The controls and the standardization use about this many training prompts.
_SAMPLED_PROMPT_COUNT = 8192


class TimeCMAConfig(ModelConfig):
    """The fields of `TimeCMA`, and its prompts. A run records the `fingerprint` of its GPT-2, and accepts no other."""

    name: str = "timecma"
    width: int = Field(default=64, ge=2)
    heads: PositiveInt = 8
    encoder_layers: NonNegativeInt = Field(default=1, le=64)
    decoder_layers: NonNegativeInt = Field(default=1, le=64)
    feedforward: PositiveInt = 2048
    align_feedforward: PositiveInt = 32
    dropout: float = Field(default=0.1, ge=0, lt=1)
    series_encoder: bool = True
    prompt_encoder: bool = True
    fusion: Fusion = "align"
    control: Control = "none"
    standardise: bool = False
    prompt: PromptConfig = PromptConfig()
    fingerprint: str | None = None

    def build_module(self, spec: DataSpec, compute_dtype: DTypeLike = jnp.float32) -> nn.Module:
        prompt_width = self._get_backbone().architecture.width if self._has_prompts else 0
        fields = self.model_dump(exclude={"name", "prompt", "fingerprint"})
        return TimeCMA(spec.horizon, prompt_width=prompt_width, dtype=compute_dtype, **fields)

    def resolve_defaults(self, spec: DataSpec) -> Self:
        style = "window" if self.prompt.template else "rolling"
        return self.model_copy(update={"prompt": self.prompt.with_defaults(style=style)})

    def get_requirements(self, spec: DataSpec) -> ModelRequirements:
        cpu_hints = CpuHints(min_prediction_size=512 // spec.channels * self._has_prompts)
        embedded_length = get_required_history_length(spec.lookback, self.prompt)
        return ModelRequirements(spec.lookback, embedded_length, max_lookback=64, cpu_hints=cpu_hints)

    def pin_dependencies(self, panel: Panel) -> Self:
        if not self._has_prompts:
            return self.with_default_precision("float32")
        backbone = self._get_backbone()
        precision = resolve_precision(self.prompt.precision)
        prompt = self.prompt.model_copy(update={"backbone": backbone.name, "precision": precision})
        return self.model_copy(update={"prompt": prompt, "fingerprint": backbone.fingerprint})

    @property
    def embedding_precision(self) -> Precision:
        return self.prompt.precision

    def with_default_precision(self, precision: Precision) -> Self:
        if self.prompt.precision != "auto":
            return self
        return self.model_copy(update={"prompt": self.prompt.model_copy(update={"precision": precision})})

    @property
    def embedded_input(self) -> EmbeddedInput:
        return "values" if self._has_prompts and self.control == "none" else None

    def compute_embeddings(self, panel: Panel, origins: np.ndarray, spec: DataSpec) -> EmbeddingLookup | None:
        if not self.embedded_input:
            return None
        self._get_backbone()  # Refuses other weights than the pinned ones.
        origins = np.unique(origins)
        embeddings = embed_windows(panel, origins, spec.lookback, self.prompt)
        return lambda requested_origins: embeddings.take(np.searchsorted(origins, requested_origins))

    def fit_closed_form(self, variables: Variables, training: WindowDataset) -> Variables:
        if not self._has_prompts or (self.control == "none" and not self.standardise):
            return variables
        windows = training.windows.sample_windows(max(16, _SAMPLED_PROMPT_COUNT // training.spec.channels))
        embeddings = embed_windows(training.panel, windows.origins, training.spec.lookback, self.prompt)
        bank = embeddings.take(np.arange(len(windows)))
        frozen = {
            "mean": bank.mean((0, 1), np.float64).astype(np.float32),
            "deviation": (bank.std((0, 1), np.float64) + 1e-6).astype(np.float32),
        }
        return variables | {FROZEN: frozen | ({"bank": bank} if self.control == "shuffled" else {})}

    def compute_diagnostics(self, variables: Variables, dataset: WindowDataset) -> dict[str, Diagnostic]:
        panel = dataset.panel
        spec = dataset.spec
        last_layer = self.encoder_layers - 1
        batch = dataset.sample_batch(max(16, 1024 // spec.channels))
        intermediates = jax.device_get(compute_intermediates(self.build_module(spec), variables, batch))
        weights = {path[1]: values[0] for path, values in flatten_dict(intermediates).items() if path[-1] == ATTENTION}
        unfused, fused = collect_intermediates(intermediates, FUSED)[0]
        diagnostics = describe_attention(weights, last_layer, panel.channels)
        diagnostics |= describe_channels(unfused, fused, weights.get(f"prompt_encoder{last_layer}"))
        if self.embedded_input:
            origin = dataset.windows.sample_windows(16).origins[0]
            tokens, attention = compute_last_token_attention(panel, origin, 0, spec.lookback, self.prompt)
            title = f"GPT-2's last token over one prompt for {panel.channels[0]}: “{''.join(tokens)}”"
            diagnostics[title] = Heatmap(attention[None], columns=tuple(tokens))
        return diagnostics

    @property
    def _has_prompts(self) -> bool:
        return self.fusion in ("align", "concatenate")

    def _get_backbone(self) -> Backbone:
        backbone = Backbone(self.prompt.backbone, self.prompt.random_weights)
        return backbone.pin_weights(self.fingerprint, "model.fingerprint")
