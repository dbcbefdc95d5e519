"""What the arguments of `jaxts benchmark` select."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxts.benchmarks.case import Case
from jaxts.benchmarks.cases import CASES, find_cases
from jaxts.errors import JaxtsError
from jaxts.runs.recipes import find_config

_OVERRIDE = re.compile(r"[\w.]+=")


class Selection(NamedTuple):
    """Built-in `cases`, and `recipes` to which the `overrides` apply."""

    cases: list[Case]
    recipes: list[str]
    overrides: list[str]


def parse_selection(arguments: Sequence[str]) -> Selection:
    """Sort `arguments` into case prefixes, recipes and overrides. No argument selects every case.

    Raises:
        JaxtsError: If an argument is none of those, or there is an override but no recipe.
    """
    prefixes = []
    recipes = []
    overrides = []
    for argument in arguments:
        if find_cases([argument]):
            prefixes.append(argument)
        elif _OVERRIDE.match(argument):
            overrides.append(argument)
        else:
            _require_recipe(argument)
            recipes.append(argument)
    if overrides and not recipes:
        raise JaxtsError(f"The override {overrides[0]!r} needs a recipe, such as scinet/etth1_24. A case is fixed.")
    return Selection(find_cases(prefixes) if prefixes or not recipes else [], recipes, overrides)


def _require_recipe(name: str) -> None:
    try:
        find_config(name)
    except JaxtsError as error:
        case_names = ", ".join(case.name for case in CASES)
        raise JaxtsError(f"No case starts with {name!r}, and {error} The cases are {case_names}.") from None
