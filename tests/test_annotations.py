"""Python 3.12 evaluates annotations at import, where 3.14 defers them and so hides an invalid one."""

import importlib
import inspect
import pkgutil

import jaxts


def iterate_definitions():
    for module_info in pkgutil.walk_packages(jaxts.__path__, "jaxts."):
        if module_info.name != "jaxts.__main__":
            module = importlib.import_module(module_info.name)
            for value in vars(module).values():
                if getattr(value, "__module__", None) == module.__name__:
                    yield value
                    yield from vars(value).values() if inspect.isclass(value) else ()


def test_every_annotation_can_be_evaluated():
    definitions = [value for value in iterate_definitions() if inspect.isfunction(value) or inspect.isclass(value)]
    assert sum(len(inspect.get_annotations(definition)) for definition in definitions) > 1000
