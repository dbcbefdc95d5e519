"""Every command reports a user's error before its long work."""

import pytest

from tests.tables import get_small_model_keys, make_sine_frame, make_small_config, write_table


@pytest.fixture
def config_path(tmp_path, backbone, monkeypatch):
    """A TimeCMA configuration, with an empty cache and a language model that must not run."""

    def fail_to_embed(*_):
        pytest.fail("The prompts were embedded before the error was reported.")

    monkeypatch.setenv("JAXTS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("jaxts.text.embeddings.populate_store", fail_to_embed)
    config = make_small_config(
        write_table(make_sine_frame(120), tmp_path / "table.csv"), model=get_small_model_keys("timecma", backbone)
    )
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    return tmp_path / "config.yaml"


@pytest.mark.parametrize("name", ["embed", "train"])
@pytest.mark.parametrize("override", ["model.feedforward=1000000000", "data.lookback=110", "model.heads=5"])
@pytest.mark.parametrize("refit", ["true", "false"])
def test_invalid_configuration_is_refused_before_embedding(name, override, refit, config_path, command, monkeypatch):
    monkeypatch.chdir(config_path.parent)
    assert command(name, config_path, override, f"refit={refit}")[0] == 2
    assert not (config_path.parent / "runs").exists()


def test_unusable_output_directory_is_refused_before_embedding(config_path, command):
    assert command("train", config_path, "--out", config_path / "run")[0] == 2


@pytest.mark.parametrize("name", ["predict", "encode"])
def test_unusable_output_file_is_refused_before_loading(name, command, tmp_path):
    assert "Is a directory" in command(name, "absent-run", "table.csv", "--out", tmp_path)[2]
