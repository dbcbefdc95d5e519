"""The shipped recipes."""

import difflib
from pathlib import Path

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import as_path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
RECIPE_DIRECTORY = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def list_recipes() -> list[str]:
    """Return the names of the shipped recipes."""
    paths = RECIPE_DIRECTORY.rglob("*.yaml")
    return sorted(path.relative_to(RECIPE_DIRECTORY).with_suffix("").as_posix() for path in paths)


def find_config(name: str | Path) -> Path:
    """Return the file `name`, or else the recipe of that name. Raise `JaxtsError` if there is neither."""
    if (path := as_path(name)).exists() and not path.is_dir():
        return path
    recipe = Path(name).as_posix().lower().removeprefix("configs/").removesuffix(".yaml")
    if recipe in list_recipes():
        return RECIPE_DIRECTORY / f"{recipe}.yaml"
    matches = difflib.get_close_matches(recipe, list_recipes(), 1, cutoff=0.7)
    remedy = f"Did you mean {matches[0]}?" if matches else "Give a YAML file, or a name from `jaxts recipes`."
    raise JaxtsError(f"{name} is neither a file nor a shipped recipe. {remedy}")
