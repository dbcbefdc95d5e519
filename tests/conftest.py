import os

import jax
import pytest

from tests.files import DATA

# The tests mostly compile, and unoptimised code compiles sooner. `make test-long` leaves the optimiser on.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.update(NO_GCE_CHECK="true", TPU_SKIP_MDS_QUERY="1", JAXTS_DATA=str(DATA))
jax.config.update("jax_num_cpu_devices", int(os.environ.get("JAX_NUM_CPU_DEVICES", 2)))
jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """A new cache for each test run, in which tests share their compiled programs."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    os.environ["JAXTS_CACHE"] = str(folder)
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    from tests.text.tiny_backbone import write_tiny_backbone

    return str(write_tiny_backbone(tmp_path_factory.mktemp("backbone")))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    from tests.text.tiny_backbone import write_tiny_bert

    return str(write_tiny_bert(tmp_path_factory.mktemp("bert")))


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `jaxts` in this process, and returns its exit status, output and errors."""
    from jaxts.cli import main

    monkeypatch.setattr("jaxts.runtime.process.is_command", False)  # So that it is put back for the next test.

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(each) for each in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(params=[None, "cpu"], ids=["reference", "cpu"])
def kernel_platform(request):
    """Run a test with the kernels' references, and again with their CPU implementations."""
    from jaxts.kernels import select_kernels

    with select_kernels(request.param):
        yield request.param
