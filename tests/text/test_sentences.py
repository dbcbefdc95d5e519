"""BERT's embeddings of free text."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxts.runtime import platforms
from jaxts.text import replication
from jaxts.text.backbone import Backbone
from jaxts.text.bert import BERT
from jaxts.text.sentences import NO_TEXT, embed_texts, tokenize_texts
from jaxts.text.weights import load_params


@pytest.mark.parametrize("profile", [platforms.CPU_PROFILE, platforms.GPU_PROFILE], ids=["tiled", "batched"])
def test_embeddings_match_plain_module(bert, profile, monkeypatch):
    monkeypatch.setattr(platforms, "CPU_PROFILE", replace(profile, bert_token_count=512))
    monkeypatch.setattr(replication, "load_encoder", replication.load_encoder.__wrapped__)
    backbone = Backbone(bert, family="BERT")
    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(list("abc123"), length)) for length in [300, *generator.integers(1, 99, 30)]]
    ids = np.stack([np.pad(sequence, (0, 302 - len(sequence))) for sequence in tokenize_texts(backbone, texts)])
    expected = jax.jit(BERT(backbone.architecture).apply)({"params": load_params(backbone)}, ids, ids > 0)[:, 0]

    actual = embed_texts(texts, backbone, "float32", progress=False).take(range(len(texts)))

    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_blank_text_is_embedded_as_fixed_sentence(bert):
    blank, fixed = embed_texts([" ", NO_TEXT], Backbone(bert, family="BERT"), progress=False).take([0, 1])

    np.testing.assert_array_equal(blank, fixed)
