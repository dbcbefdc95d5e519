"""Our GPT-2 against Hugging Face's PyTorch model."""

import jax
import numpy as np
import pytest

from jaxts.errors import JaxtsError
from jaxts.text.backbone import Backbone
from jaxts.text.gpt2 import GPT2, Block
from jaxts.text.tokens import tokenize_prompts
from jaxts.text.weights import load_params
from tests.text.tiny_backbone import write_tiny_backbone

PROMPT = "From 01/01/2002 to 22/01/2002, the values were 1.22, -3, 176569, 0.0068 every week"


@pytest.mark.parametrize("name", ["tiny", "openai-community/gpt2"])
def test_states_and_attention_match_layer_by_layer(name, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    backbone = Backbone(str(write_tiny_backbone(tmp_path)) if name == "tiny" else name)
    try:
        folder = backbone.fetch_file("model.safetensors").parent
    except JaxtsError as error:
        pytest.skip(str(error))
    ids = tokenize_prompts(backbone, [PROMPT])[0][None]
    peer = transformers.GPT2Model.from_pretrained(folder, attn_implementation="eager").eval()
    with torch.inference_mode():
        expected = peer(torch.from_numpy(ids).long(), output_hidden_states=True, output_attentions=True)

    with jax.default_matmul_precision("float32"):
        final, state = GPT2(backbone.architecture).apply(
            {"params": load_params(backbone)}, ids, capture_intermediates=lambda module, _: isinstance(module, Block)
        )
    blocks = [state["intermediates"][f"blocks_{layer}"] for layer in range(backbone.architecture.layers)]
    # Hugging Face gives the last block's state only after the final norm.
    states = [*(block["__call__"][0] for block in blocks[:-1]), final]
    for ours, theirs in zip(states, expected.hidden_states[1:], strict=True):
        error = np.linalg.norm(ours - theirs.numpy(), axis=-1) / np.linalg.norm(theirs.numpy(), axis=-1)
        assert error.max() < 1e-4
    for block, theirs in zip(blocks, expected.attentions, strict=True):
        np.testing.assert_allclose(block["attention"][0], theirs.numpy(), atol=1e-4)
