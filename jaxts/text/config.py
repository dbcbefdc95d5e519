"""The settings of prompts, and of the model that embeds them."""

from string import Formatter
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jaxts.runtime.config import BaseConfig
from jaxts.text.precision import Precision

Digits = Annotated[int, Field(ge=1, le=15, strict=True)] | Literal["integer"]

TEMPLATE_FIELDS = ("values", "start", "end", "interval", "lookback", "trend", "mean", "channel", "series")
_PER_WINDOW_FIELDS = ("end", "trend", "mean")


class PromptConfig(BaseConfig):
    """The prompts of TimeCMA (Liu et al., 2025) and the frozen GPT-2 that embeds them.

    Attributes:
        backbone: A GPT-2 on the Hugging Face hub, or a directory.
        style: "window" lists the lookback, as in the paper. "rolling" lists the values since a fixed point of the
            time grid, between one and two lookbacks of them, so that consecutive windows share most of their tokens.
        ending: What follows the values.
        template: A whole prompt, with any of `TEMPLATE_FIELDS` in braces.
        digits: The significant digits of each number, or "integer" to truncate numbers as the paper does.
        random_weights: Whether to use seeded random weights of the backbone's size, as a control.
        precision: The precision of the operands of matrix products. "auto" is float32 on a CPU, float16 on a GPU and
            bfloat16 on a TPU. Embeddings are always stored in float32.
        fused_attention: Whether a Hopper GPU computes 16-bit attention in one Pallas kernel.
    """

    backbone: Annotated[str, Field(min_length=1)] = "openai-community/gpt2"
    style: Literal["window", "rolling"] = "window"
    ending: Literal["interval", "forecast", "mean", "length", "trend"] = "trend"
    template: str | None = None
    digits: Digits = 3
    random_weights: bool = False
    precision: Precision = "auto"
    fused_attention: bool = False
    resume_mutable_fields: ClassVar[tuple[str, ...]] = ("backbone", "fused_attention")

    @model_validator(mode="after")
    def _validate_template(self) -> Self:
        if self.template is None:
            return self
        fields = parse_template_fields(self.template)
        if "values" not in fields:
            raise ValueError("the template has no {values}; add it where the numbers belong")
        if self.ending != "trend":
            raise ValueError("a template is the whole prompt, ending included; remove `ending` or `template`")
        misplaced_fields = [name for name in fields[: fields.index("values")] if name in _PER_WINDOW_FIELDS]
        if self.style == "rolling" and misplaced_fields:
            raise ValueError(
                f"rolling prompts share all that precedes {{values}}; move {{{misplaced_fields[0]}}} after it"
            )
        return self


def parse_template_fields(template: str) -> list[str]:
    """Return the names in braces in `template`, in order, or raise `ValueError` if it is invalid."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError as error:
        raise ValueError("the template has an unmatched brace; write a literal one twice") from error
    names = []
    for _, name, format_spec, conversion in parts:
        if name is None:
            continue
        if name not in TEMPLATE_FIELDS:
            raise ValueError(f"the template has the unknown field {{{name}}}; choose from {', '.join(TEMPLATE_FIELDS)}")
        if format_spec or conversion:
            raise ValueError(f"the template's {{{name}}} takes no format; set `digits` instead")
        names.append(name)
    return names
