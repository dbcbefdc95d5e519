from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxts.data.windows import DataSpec
from jaxts.models import DLinear
from jaxts.models.covariates import add_covariates
from jaxts.runtime import process
from jaxts.runtime.trace_cache import cache_trace
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.ensemble import get_primary_model
from tests.tables import get_small_model_keys, make_small_config

INPUTS = np.arange(3, dtype=np.float32)


class CallResult(NamedTuple):
    outputs: list[float]
    was_traced: bool


class UserModule(nn.Module):
    pass


def call_cached(factor, *closure_values, inputs=INPUTS):
    """Multiply `inputs` by `factor` in a new function, so that only the disk cache can prevent tracing."""
    was_traced = False

    def scale_inputs(inputs):
        nonlocal was_traced
        was_traced = True
        return {"scaled": factor * inputs}

    outputs = jax.jit(cache_trace(scale_inputs, factor, *closure_values))(inputs)
    return CallResult(outputs["scaled"].tolist(), was_traced)


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(process, "is_command", True)
    monkeypatch.setattr(process, "START_TIME", np.inf)
    monkeypatch.setenv("JAXTS_CACHE", str(tmp_path))


def test_second_call_uses_cached_trace():
    assert call_cached(2) == CallResult([0, 2, 4], was_traced=True)
    assert call_cached(2) == CallResult([0, 2, 4], was_traced=False)


def test_cache_key_includes_closure_values():
    call_cached(2)
    assert call_cached(3) == CallResult([0, 3, 6], was_traced=True)


def test_cache_key_includes_argument_shapes():
    call_cached(2)
    assert call_cached(2, inputs=INPUTS[1:]) == CallResult([2, 4], was_traced=True)


def test_cache_key_includes_module_fields():
    assert call_cached(2, DLinear(4, 3)).was_traced
    assert not call_cached(2, DLinear(4, 3)).was_traced
    assert call_cached(2, DLinear(4, 5)).was_traced


def test_cache_key_includes_jax_settings():
    call_cached(2)
    with jax.default_matmul_precision("bfloat16"):
        assert call_cached(2).was_traced


@pytest.mark.parametrize(
    "closure_value",
    [UserModule(), (1, [UserModule()]), lambda: 0, np.ones(2)],
    ids=["module", "nested_module", "function", "array"],
)
def test_trace_with_external_code_or_data_is_not_cached(closure_value):
    for _ in range(2):
        assert call_cached(2, closure_value) == CallResult([0, 2, 4], was_traced=True)


def test_cache_is_disabled_outside_command(monkeypatch):
    call_cached(2)
    monkeypatch.setattr(process, "is_command", False)
    assert call_cached(2).was_traced


def test_cache_is_disabled_if_source_changed_after_process_start(monkeypatch):
    call_cached(2)
    monkeypatch.setattr(process, "START_TIME", -1)
    assert call_cached(2).was_traced


def test_corrupt_trace_is_replaced(tmp_path):
    call_cached(2)
    (trace_path,) = tmp_path.glob("traced/*")
    trace_path.write_bytes(trace_path.read_bytes()[:-9] + bytes(9))
    assert call_cached(2) == CallResult([0, 2, 4], was_traced=True)
    assert call_cached(2) == CallResult([0, 2, 4], was_traced=False)


@pytest.mark.parametrize("model_name", ForecastConfig.models)
def test_builtin_model_is_cacheable(model_name, backbone):
    spec = DataSpec(14, 4, 2, past=1)
    config = make_small_config(model=get_small_model_keys(model_name, backbone))
    module = add_covariates(get_primary_model(config.model), spec).build_module(spec)
    assert call_cached(2, module).was_traced
    assert not call_cached(2, module).was_traced
