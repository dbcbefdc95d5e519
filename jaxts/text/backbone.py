"""The files of a GPT-2 or a BERT: their paths, the architecture that they describe, and a hash of their content."""

import hashlib
import json
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from jaxts.errors import JaxtsError
from jaxts.runtime.model_files import fetch_model_file, hash_file
from jaxts.text.tokenizer import Tokenizer


class _ConfigSchema(NamedTuple):
    """A family's config.json: the key of each size of `Architecture`, two other keys, and the supported settings."""

    size_keys: dict[str, str]
    epsilon_key: str
    default_epsilon: float
    feedforward_key: str
    supported_values: dict[str, object]


_CONFIG_SCHEMAS = {
    "GPT-2": _ConfigSchema(
        size_keys={
            "vocabulary": "vocab_size",
            "positions": "n_positions",
            "width": "n_embd",
            "heads": "n_head",
            "layers": "n_layer",
        },
        epsilon_key="layer_norm_epsilon",
        default_epsilon=1e-5,
        feedforward_key="n_inner",
        supported_values={
            "model_type": "gpt2",
            "activation_function": "gelu_new",
            "scale_attn_weights": True,
            "scale_attn_by_inverse_layer_idx": False,
        },
    ),
    "BERT": _ConfigSchema(
        size_keys={
            "vocabulary": "vocab_size",
            "positions": "max_position_embeddings",
            "width": "hidden_size",
            "heads": "num_attention_heads",
            "layers": "num_hidden_layers",
        },
        epsilon_key="layer_norm_eps",
        default_epsilon=1e-12,
        feedforward_key="intermediate_size",
        supported_values={
            "model_type": "bert",
            "hidden_act": "gelu",
            "position_embedding_type": "absolute",
            "type_vocab_size": 2,
        },
    ),
}


@dataclass(frozen=True)
class Architecture:
    """The sizes of a GPT-2 or a BERT, and the epsilon of its norms. The defaults are those of the smallest GPT-2."""

    vocabulary: int = 50257
    positions: int = 1024
    width: int = 768
    heads: int = 12
    layers: int = 12
    epsilon: float = 1e-5


@dataclass(frozen=True)
class Backbone:
    """A language model's files. Each is fetched when it is first needed, and raises `JaxtsError` if it is unusable.

    Attributes:
        name: A name on the Hugging Face hub, or a directory.
        random_weights: Whether seeded random weights replace the pretrained ones.
        family: The kind of model.
    """

    name: str
    random_weights: bool = False
    family: Literal["GPT-2", "BERT"] = "GPT-2"

    def pin_weights(self, fingerprint: str | None, config_key: str) -> Self:
        """Return a copy in which a directory is an absolute path.

        Args:
            fingerprint: The expected fingerprint, or None to accept any.
            config_key: The setting that holds `fingerprint`, for the error message.

        Raises:
            JaxtsError: If the files have another fingerprint.
        """
        if fingerprint and fingerprint != self.fingerprint:
            raise JaxtsError(
                f"{self.name} is not the {self.family} that this model was trained with. "
                f"Restore those weights, or set {config_key}=null to train a new model on these."
            )
        directory = Path(self.name).expanduser()
        return replace(self, name=str(directory.absolute())) if directory.is_dir() else self

    def fetch_file(self, filename: str) -> Path:
        """Return the local path of the model's file `filename`, downloading it if necessary."""
        return fetch_model_file(self.name, filename)

    @cached_property
    def architecture(self) -> Architecture:
        """The sizes in config.json."""
        path = self.fetch_file("config.json")
        try:
            return self._parse_architecture(dict(json.loads(path.read_bytes())))
        except (ValueError, KeyError, TypeError) as error:
            raise JaxtsError(
                f"{path} does not describe a {self.family} ({error!r}). Download or save it again."
            ) from error

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer in tokenizer.json."""
        path = self.fetch_file("tokenizer.json")
        try:
            tokenizer = Tokenizer(path)
        except Exception as error:  # The library raises no narrower class.
            raise JaxtsError(f"{path} is corrupt ({error}). Download or save it again.") from error
        if tokenizer.vocabulary_size > self.architecture.vocabulary:
            raise JaxtsError(
                f"{path} has {tokenizer.vocabulary_size} tokens, but config.json has "
                f"vocab_size={self.architecture.vocabulary}. Use the tokenizer that came with the weights."
            )
        return tokenizer

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the sizes, the tokenizer and the weights, which does not depend on their location."""
        sizes = astuple(self.architecture)
        tokenizer_hash = hash_file(self.fetch_file("tokenizer.json"))
        weights_hash = "random" if self.random_weights else hash_file(self.fetch_file("model.safetensors"))
        return hashlib.sha256(json.dumps([*sizes, tokenizer_hash, weights_hash]).encode()).hexdigest()[:32]

    def _parse_architecture(self, config: dict[str, Any]) -> Architecture:
        schema = _CONFIG_SCHEMAS[self.family]
        feedforward_width = 4 * config.get(schema.size_keys["width"], 0)
        for key, supported_value in (schema.supported_values | {schema.feedforward_key: feedforward_width}).items():
            if config.get(key) not in (None, supported_value):
                raise JaxtsError(
                    f"{self.name} has {key}={config[key]}, where {self.family} has {supported_value}. "
                    f"Choose a {self.family}."
                )
        sizes = {field: int(config[key]) for field, key in schema.size_keys.items()}
        return Architecture(**sizes, epsilon=config.get(schema.epsilon_key, schema.default_epsilon))
