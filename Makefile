VENV ?= .venv
BIN := $(VENV)/bin
# Without uv on the PATH, a copy is installed into .uv.
BOOTSTRAPPED_UV := $(CURDIR)/.uv/bin/uv
UV := $(if $(shell command -v uv),uv,"$(BOOTSTRAPPED_UV)")
INSTALL := $(UV) pip install --quiet --compile-bytecode --python "$(VENV)" --constraints requirements.lock

.PHONY: demo test test-counts test-long test-wheel lint lock uv

demo: $(VENV)/.product
	"$(BIN)/jaxts" forecast synthetic --horizon 48

test: $(VENV)/.dev
	"$(BIN)/pytest" --numprocesses 2 --dist worksteal

test-long: $(VENV)/.dev
	XLA_FLAGS= "$(BIN)/pytest" --numprocesses 2 --dist worksteal -m long --timeout 1800

# JAX's CUDA plugin warns in each process on a machine without a GPU, so it gets an environment of its own.
test-counts: uv
	$(UV) venv --quiet --allow-existing .venv-cuda
	$(UV) pip install --quiet --python .venv-cuda --constraints requirements.lock --editable '.[cuda]' pytest pytest-timeout
	XLA_FLAGS= JAX_PLATFORMS=cpu .venv-cuda/bin/pytest tests/gpu tests/text/test_gpu_compilation.py -m long

test-wheel: uv
	UV=$(UV) .ci/test-wheel

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

lock: uv
	$(UV) pip compile --quiet --universal --upgrade --no-annotate --custom-compile-command "make lock" \
		--extra dev --extra gcs --output-file requirements.lock pyproject.toml

# A version manager would resolve python3 from .python-version, which may not be installed yet, so this runs in /.
uv:
	@command -v $(UV) >/dev/null || \
		(cd / && python3 -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install --quiet uv)

$(VENV)/.python: .python-version | uv
	$(UV) venv --quiet --clear "$(VENV)"
	touch "$@"

$(VENV)/.product: pyproject.toml requirements.lock $(VENV)/.python
	$(INSTALL) --editable .
	touch "$@"

$(VENV)/.dev: pyproject.toml requirements.lock $(VENV)/.python
	$(INSTALL) --editable '.[dev]'
	touch "$@" "$(VENV)/.product"
