import pytest

from jaxts.kernels.cpu import attention


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Give each test an empty embedding cache."""
    monkeypatch.setenv("JAXTS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def limit_attention_branches(monkeypatch):
    """Compile fewer branches, which saves time."""
    monkeypatch.setattr(attention, "_MAX_BRANCH_COUNT", 2)
