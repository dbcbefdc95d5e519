"""Only `kernels/` and `runtime/` know the platform or define a gradient rule."""

import ast
from pathlib import Path

import jaxts

RESTRICTED_NAMES = {
    "custom_vjp",
    "custom_jvp",
    "custom_gradient",
    "optimization_barrier",
    "default_backend",
    "platform_dependent",
}
PLATFORM_NAMES = {"cpu", "gpu", "tpu", "cuda"}


def find_violations(source):
    """Return the numbers of the lines with a restricted name, a device's `platform`, or a test of a platform's name."""
    line_numbers = set()
    for node in ast.walk(ast.parse(source)):
        name = getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "name", None)
        compared = {getattr(child, "value", None) for child in ast.walk(node)} if isinstance(node, ast.Compare) else ()
        reads_platform = isinstance(node, ast.Attribute) and name == "platform" and ast.unparse(node) != "sys.platform"
        if name in RESTRICTED_NAMES or reads_platform or PLATFORM_NAMES.intersection(compared):
            line_numbers.add(node.lineno)
    return sorted(line_numbers)


def test_no_other_package_knows_platform_or_defines_gradient_rule():
    package = Path(jaxts.__file__).parent
    paths = [path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in ("kernels", "runtime")]

    violations = {str(path): find_violations(path.read_text()) for path in paths}

    assert {path: lines for path, lines in violations.items() if lines} == {}


def test_each_kind_of_violation_is_found():
    source = "from jax import custom_vjp\njax.default_backend()\ndevice.platform\nget_platform() == 'cpu'\nsys.platform"

    assert find_violations(source) == [1, 2, 3, 4]
