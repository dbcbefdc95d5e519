"""Real data and reference cases, which are stored outside the repository."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

_SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"
DATA = Path(os.environ.get("JAXTS_DATA") or _SHARED_DIRECTORY / "data").absolute()
REFERENCE = Path(os.environ.get("JAXTS_REFERENCE") or _SHARED_DIRECTORY / "reference").absolute()


def require_data_file(name):
    """Return the path of the data file `name`, or skip the test if it does not exist."""
    path = DATA / name
    if not path.is_file():
        pytest.skip(f"no {name} in {DATA}; set JAXTS_DATA")
    return path


def read_reference_settings(path):
    """Return the configuration that is stored in the reference case at `path`."""
    with np.load(path) as arrays:
        return json.loads(str(arrays["config"]))


def list_reference_cases(model):
    """Return a test parameter for each reference file of `model`, or one skipped parameter if there is none."""
    paths = [path for path in sorted(REFERENCE.glob("*.npz")) if read_reference_settings(path)["model"] == model]
    if not paths:
        skip_mark = pytest.mark.skip(reason=f"no {model} case in {REFERENCE}; set JAXTS_REFERENCE")
        return [pytest.param(None, marks=skip_mark)]
    return [pytest.param(path, id=path.name) for path in paths]
