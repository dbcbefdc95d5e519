"""The final state of each text's first token, from frozen BERT on all local devices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxts.text.bert import BERT, BertBlock
from jaxts.text.bert_packing import RowGroup, TextPack, build_text_pack, plan_batched_rows, plan_tiled_rows
from jaxts.text.packing import PackOutputs, Tokens
from jaxts.text.replication import ReplicatedEncoder, compile_method


class TextPlan(NamedTuple):
    """Token sequences, and their assignment to rows."""

    sequences: Sequence[Tokens]
    groups: list[RowGroup]


class BertEncoder(ReplicatedEncoder[TextPlan]):
    """Encodes one pack of whole texts on each device in each step."""

    def plan_packs(self, sequences: Sequence[Tokens]) -> TextPlan:
        lengths = np.array([len(sequence) for sequence in sequences])
        plan_rows = plan_tiled_rows if self.profile.uses_microbatches else plan_batched_rows
        return TextPlan(sequences, plan_rows(lengths, self.mesh.size, self.profile.bert_token_count))

    def _dispatch_steps(self, plan: TextPlan) -> Iterator[tuple[Array, Sequence[PackOutputs]]]:
        device_count = self.mesh.size
        for shape, rows in plan.groups:
            step_row_count = device_count * shape.row_count
            for start in range(0, len(rows), step_row_count):
                step_rows = rows[start : start + step_row_count]
                device_rows = [step_rows[index::device_count] for index in range(device_count)]
                step = [build_text_pack(plan.sequences, pack_rows, shape) for pack_rows in device_rows]
                packs, device_outputs = zip(*step, strict=True)
                yield self._encode_pack(self._shard_packs(packs)), device_outputs

    def _encode_pack(self, pack: TextPack) -> Array:
        """Return the final states of `pack.output_mask.query_tokens`."""
        block = BertBlock(self.architecture, self.policy.operand_dtype, self.fused_attention)
        embed_inputs = compile_method(BERT(self.architecture), "embed_inputs", self.mesh)
        apply_block = compile_method(block, "encode_pack", self.mesh, outputs_only=False)
        apply_last_block = compile_method(block, "encode_pack", self.mesh, outputs_only=True)
        with jax.default_matmul_precision(self.policy.matmul_precision):
            hidden = embed_inputs(self.outer_params, pack.tokens, pack.positions)
            for params in self.block_params[:-1]:
                hidden = apply_block(params, hidden, pack.mask)
            return apply_last_block(self.block_params[-1], hidden, pack.output_mask)
