import pytest
import yaml

from jaxts.errors import JaxtsError
from jaxts.runs.config import load_config, parse_config
from jaxts.runs.recipes import list_recipes

RECIPE = "scinet/paper/etth1_24"
RUN_RECIPES = [name for name in list_recipes() if not name.startswith("sweeps/")]


@pytest.mark.parametrize("recipe", RUN_RECIPES)
def test_recipe_name_matches_dataset_model_and_horizon(recipe):
    config = load_config(recipe)
    method_name = recipe.partition("/")[0]
    file_name = recipe.rpartition("/")[2]
    assert config.data.source[:3] == file_name[:3]
    if method_name == "time2vec" and config.model.name != method_name:
        assert config.model.name in file_name
    else:
        assert config.model.name == method_name
    if file_name[-1].isdigit() and config.task == "forecast":
        assert config.data.horizon == int(file_name.rpartition("_")[2])


@pytest.mark.parametrize("recipe", RUN_RECIPES)
def test_recipe_round_trips_through_yaml(recipe):
    config = load_config(recipe)
    assert parse_config(yaml.safe_load(config.to_yaml())) == config


def test_override_values_are_parsed_by_field_type():
    overrides = ["seed=3", "train.learning_rate=1e-3", "train.clip=null", "model.signs=--", "model.residual=off"]
    config = load_config(RECIPE, [*overrides, "data.calendar=true"])
    assert config.seed == 3
    assert config.train.learning_rate == 0.001
    assert config.train.clip is None
    assert config.model.signs == "--"
    assert config.model.residual is False
    assert config.data.calendar is True


def test_column_name_overrides_remain_strings():
    config = load_config(RECIPE, ["data.time=no", "data.targets=[a, 7]", "data.id=007"])
    assert config.data.time == "no"
    assert config.data.targets == ("a", "7")
    assert config.data.id == "007"


def test_different_model_name_discards_recipe_model_settings():
    config = load_config(RECIPE, ["model.kernel=3", "model.name=dlinear"])
    assert config.model.model_dump() == {"name": "dlinear", "kernel": 3}


def test_same_model_name_preserves_recipe_model_settings():
    assert load_config(RECIPE, ["model.name=SCINet"]) == load_config(RECIPE)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("epochs=3", "Did you mean train.epochs"),
        ("model.levles=2", "Did you mean model.levels"),
        ("trian.epochs=2", "Did you mean train"),
        ("data.xyz=1", "Choose from time, id"),
        ("train.epochs=0", "train.epochs=0.*greater than 0"),
        ("train.learning_rate=nan", "finite"),
        ("model.name=scinett", "Unknown model 'scinett'"),
        ("model.start=linear", "needs instance_norm"),
        ("train.epochs", "not an override"),
        ("train.epochs.most=1", "holds a value"),
    ],
)
def test_invalid_override_is_rejected(override, message):
    with pytest.raises(JaxtsError, match=message):
        load_config(RECIPE, [override])


@pytest.mark.parametrize(
    ("text", "message"), [("a: [", "not valid YAML"), ("", "not a configuration"), ("seed: 1", "data is missing")]
)
def test_invalid_config_file_is_rejected(text, message, tmp_path):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(JaxtsError, match=message):
        load_config(tmp_path / "config.yaml")
