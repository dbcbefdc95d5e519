"""The precision of the matrix products of frozen GPT-2 and BERT. Accumulation, norms and residuals are float32."""

from typing import Literal, NamedTuple

Precision = Literal["auto", "float32", "tensorfloat32", "float16", "bfloat16", "jax_default"]


class PrecisionPolicy(NamedTuple):
    """What a `Precision` means.

    Attributes:
        operand_dtype: The dtype to which the operands of matrix products are rounded.
        matmul_precision: The argument of `jax.default_matmul_precision`.
        cache_name: The suffix of the directory that stores the embeddings.
    """

    operand_dtype: str
    matmul_precision: str
    cache_name: str


PRECISION_POLICIES: dict[Precision, PrecisionPolicy] = {
    "float32": PrecisionPolicy("float32", "float32", "float32"),
    "tensorfloat32": PrecisionPolicy("float32", "tensorfloat32", "tensorfloat32"),
    "float16": PrecisionPolicy("float16", "default", "float16-operands"),
    "bfloat16": PrecisionPolicy("bfloat16", "default", "bfloat16-operands"),
    # Release 0.4.0 named this "bfloat16", although it is float32 on a CPU and tensorfloat32 on a GPU.
    "jax_default": PrecisionPolicy("float32", "default", "bfloat16"),
}


def resolve_precision(precision: Precision) -> Precision:
    """Return `precision`, or for "auto" the default of the platform."""
    if precision != "auto":
        return precision
    # This imports JAX, which reading a warm cache does not otherwise need.
    from jaxts.runtime.platforms import get_profile

    return get_profile().embedding_precision
