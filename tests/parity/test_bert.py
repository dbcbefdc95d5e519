"""Our BERT against Hugging Face's PyTorch model."""

import jax
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from jaxts.data.dataset_registry import NAMED_DATASETS
from jaxts.errors import JaxtsError
from jaxts.text.backbone import Backbone
from jaxts.text.bert import BERT
from jaxts.text.sentences import embed_texts, tokenize_texts
from jaxts.text.weights import load_params
from tests.files import require_data_file


def test_embeddings_of_real_summaries():
    texts = [*pd.read_csv(require_data_file(NAMED_DATASETS["gdelt"].file))["summary"][:3], "Größe 東京 🙂"]
    backbone = Backbone("google-bert/bert-base-uncased", family="BERT")
    try:
        backbone.fetch_file("model.safetensors")
    except JaxtsError as error:
        pytest.skip(str(error))
    tokenizer, peer = (
        kind.from_pretrained(backbone.name) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    with torch.inference_mode():
        expected = peer(**tokenizer(texts, padding=True, return_tensors="pt")).last_hidden_state[:, 0]
    np.testing.assert_allclose(embed_texts(texts, backbone, "float32").take(range(4)), expected, atol=1e-4)
    long = " ".join(texts * 3)
    assert tokenize_texts(backbone, [long])[0].tolist() == tokenizer(long, truncation=True, max_length=512).input_ids


def test_packed_texts_and_the_plain_module(bert):
    backbone, random = Backbone(bert, family="BERT"), np.random.default_rng(0)
    texts = [" ".join(random.choice(list("abc123"), length)) for length in [700, 300, *random.integers(1, 60, 60)]]
    sequences = [torch.tensor(each).long() for each in tokenize_texts(backbone, texts)]
    ids = torch.nn.utils.rnn.pad_sequence(sequences, True)
    with torch.inference_mode():
        expected = transformers.BertModel.from_pretrained(bert)(ids, ids > 0).last_hidden_state
    np.testing.assert_allclose(
        embed_texts(texts, backbone, "float32").take(range(len(texts))), expected[:, 0], atol=1e-4
    )
    ids = ids[1:3].numpy()
    states = jax.jit(BERT(backbone.architecture).apply)({"params": load_params(backbone)}, ids, ids > 0)
    np.testing.assert_allclose(states[ids > 0], expected[1:3][ids > 0], atol=1e-4)
