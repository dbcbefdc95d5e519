import pytest

from jaxts.errors import JaxtsError
from jaxts.runs.recipes import list_recipes
from jaxts.sweeps.config import Variant, load_sweep

BASE_KEYS = {"base": "scinet/etth1_24"}
VARIANT_NAMES = ("a b", "a-b", "A b", "a/b", "..", ".", "50%", "é", "x" * 300)
SWEEP_YAML = """
base: base.yaml
variants:
  no:
  0.10: {model.levels: 2, train.learning_rate: 1e-2}
  nested: {model: {levels: 2}, train: {learning_rate: 0.01}}
  text: [model.levels=2, train.learning_rate=.01]
"""


def get_directory_name(variant_name):
    return Variant(variant_name, None, {}).directory_name


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "base.yaml").write_text("data: {source: etth1}\nmodel: {kernel: 3}")
    (tmp_path / "sweep.yaml").write_text(SWEEP_YAML)
    return load_sweep(tmp_path / "sweep.yaml", ["seeds=[7,8]", "train.epochs=3"])


@pytest.mark.parametrize("recipe", [name for name in list_recipes() if name.startswith("sweeps/")])
def test_shipped_sweep_has_distinct_variants(recipe):
    variants = load_sweep(recipe).expand_variants()
    assert len(variants) > 3
    assert len({variant.config.to_yaml() for variant in variants}) == len(variants)


def test_overrides_apply_to_sweep_keys_or_to_runs(sweep):
    assert sweep.seeds == (7, 8)
    assert sweep.expand_variants()[0].config.train.epochs == 3


def test_variant_names_are_not_converted_by_yaml(sweep):
    assert [variant.name for variant in sweep.expand_variants()] == ["no", "0.10", "nested", "text"]


@pytest.mark.parametrize("index", [1, 2, 3], ids=["dotted", "nested", "text"])
def test_variant_changes_accept_each_notation(sweep, index):
    config = sweep.expand_variants()[index].config
    assert config.model.levels == 2
    assert config.model.kernel == 3
    assert config.train.learning_rate == 0.01


def test_variants_share_block_only_if_scored_on_same_targets():
    grid = {"data.source": ["etth1", "etth2"], "data.horizon": [24, 48], "data.lookback": [48, 96]}
    blocks = [variant.block for variant in load_sweep(BASE_KEYS | {"grid": grid}).expand_variants()]
    assert len(blocks) == 8
    assert len(set(blocks)) == 4
    assert blocks[:2] == ["source=etth1, horizon=24"] * 2


def test_distinct_variant_names_have_distinct_directory_names():
    assert len(set(map(get_directory_name, VARIANT_NAMES))) == len(VARIANT_NAMES)


def test_reversible_directory_name_has_no_hash_suffix():
    assert get_directory_name("a b") == "a-b"


@pytest.mark.parametrize("variant_name", VARIANT_NAMES, ids=lambda name: name[:8])
def test_directory_name_is_valid_path_component(variant_name):
    directory_name = get_directory_name(variant_name)
    assert "/" not in directory_name
    assert directory_name.strip(".")
    assert len(directory_name) < 100


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": {"data.horizon": [24, 48], "train.learning_rat": [1, 2]}}, "Did you mean train.learning_rate"),
        ({"grid": {"model.name": ["scinet", "dlinear"], "model.levels": [2]}}, "Unknown key model.levels"),
        ({"variants": {"a": {}, "b": {"model.levels": 0}}}, "In 'b': model.levels=0"),
        ({"varients": {}}, "Did you mean variants"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": 5}, "expected a list"),
        ({"grid": {"seed": [1, 2]}}, "under `seeds`"),
        ({"grid": {"model.levels": []}}, "0 runs"),
        ({"grid": {"model.levels": [2, 2]}}, "occurs twice"),
        ({"grid": {f"model.{key}": list(range(99)) for key in "abcdef"}}, "may have 1 to 10,000"),
    ],
)
def test_invalid_sweep_is_rejected(keys, message):
    with pytest.raises(JaxtsError, match=message):
        load_sweep(BASE_KEYS | keys).expand_variants()


def test_run_recipe_loads_as_sweep_over_seeds():
    sweep = load_sweep("scinet/etth1_48", ["seeds=[3,4]", "train.epochs=2"])
    (variant,) = sweep.expand_variants()
    assert sweep.seeds == (3, 4)
    assert variant.config.data.horizon == 48
    assert variant.config.train.epochs == 2
