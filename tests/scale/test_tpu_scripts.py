"""The scripts against a stand-in `gcloud`, whose one worker is a folder on this machine."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = ROOT / "tpu_scripts"
# From the command tree of the Google Cloud CLI 588.
FLAGS = {
    "queued-resources create": {"node-id", "accelerator-type", "runtime-version", "spot", "reserved"},
    "queued-resources delete": {"force", "quiet"},
    "queued-resources list": {"format"},
    "tpu-vm ssh": {"worker", "command"},
    "tpu-vm scp": {"worker"},
}
GCLOUD = f"""#!{sys.executable} -S
import json, os, pathlib, shutil, subprocess, sys
home, words = pathlib.Path(os.environ["HOME"]), sys.argv[3:]
name, state = " ".join(words[:2]), home / "state"
flags = dict(word[2:].partition("=")[::2] for word in words if word.startswith("--"))
assert flags["zone"] == "zone-a" and flags.keys() <= {FLAGS}[name] | {{"zone", "project"}}
with open(home / "calls", "a") as calls:
    print(json.dumps([name, flags]), file=calls)
if name.endswith("create"):
    assert not state.exists()
    state.write_text("PROVISIONING")
elif name.endswith("delete"):
    state.unlink()
elif name.endswith("list"):
    print("slice-2\\tFAILED")
    if state.exists():
        print("slice\\t" + state.read_text())
        if state.read_text() == "PROVISIONING":
            state.write_text("ACTIVE")
elif name.endswith("scp"):
    shutil.copy(words[2], home / words[3].partition(":")[2])
else:
    sys.exit(subprocess.run(["bash", "-c", flags["command"]], cwd=home).returncode)
"""
# Stands in for pip and uv, and "installs" a jaxts that ends with each status in ~/plan in turn.
PYTHON = """#!/bin/sh
[ "$3" = venv ] || exit 0
mkdir -p .venv/bin
cat > .venv/bin/jaxts <<'END'
#!/bin/sh
printf '%s\\0' "$@" > ~/arguments
next=$(head -n 1 ~/plan); sed -i 1d ~/plan
[ "$next" != preempted ] || { sleep 0.5; printf SUSPENDED > ~/state.new; mv ~/state.new ~/state; exit 130; }
exit "$next"
END
chmod +x .venv/bin/jaxts
"""
AWKWARD = ["train", "my config.yaml", 'data.targets=it\'s $(touch hacked); `x` "y" \\ * &\nz', "", "--out", "gs://b/r"]

pytestmark = pytest.mark.skipif(
    not (shutil.which("flock") and (ROOT / ".git").exists()), reason="needs flock and a git checkout"
)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "bin").mkdir()
    for name, text in (("gcloud", GCLOUD), ("python3", PYTHON)):
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)
    fixed = {"TPU_NAME": "slice", "TPU_ZONE": "zone-a", "TPU_POLL_SECONDS": "0.05", "HOME": str(tmp_path)}
    fixed |= {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def run(name, *arguments, plan="0", **settings):
        (tmp_path / "plan").write_text(plan.replace(" ", "\n") + "\n")
        return subprocess.run([SCRIPTS / name, *arguments], env=fixed | settings, capture_output=True, text=True)

    return run


def calls(home, ending):
    return [
        flags for name, flags in map(json.loads, (home / "calls").read_text().splitlines()) if name.endswith(ending)
    ]


def test_the_scripts_pass_shellcheck():
    program = shutil.which("shellcheck", path=Path(sys.executable).parent)
    found = subprocess.run([program, "-x", *SCRIPTS.iterdir()], cwd=ROOT, capture_output=True, text=True)
    assert found.returncode == 0, found.stdout


@pytest.mark.parametrize("name", ["create.sh", "install.sh", "launch.sh", "logs.sh", "delete.sh", "supervise.sh"])
def test_a_dry_run_prints_its_commands_and_calls_nothing(name, script, tmp_path):
    done = script(name, "--dry-run", *AWKWARD * (name in ("launch.sh", "supervise.sh")))
    assert (done.returncode, done.stdout[:20]) == (0, "gcloud compute tpus ")
    assert not (tmp_path / "calls").exists()


def test_arguments_reach_the_workers_as_they_were_typed(script, tmp_path):
    assert script("create.sh", TPU_TYPE="v6e-16", TPU_SPOT="1").returncode == 0
    assert script("install.sh").returncode == script("launch.sh", *AWKWARD).returncode == 0
    while not (tmp_path / "jaxts.status").exists():
        time.sleep(0.02)
    assert (tmp_path / "arguments").read_text().split("\0")[:-1] == AWKWARD
    assert (tmp_path / "jaxts" / "pyproject.toml").exists() and not list(tmp_path.rglob("hacked"))
    assert calls(tmp_path, "create")[0].items() >= {"spot": "", "runtime-version": "v2-alpha-tpuv6e"}.items()


@pytest.mark.parametrize(
    ("plan", "status", "slices"), [("preempted 0", 0, 2), ("1 0", 0, 1), ("2", 2, 1), ("1 1 1", 1, 1)]
)
def test_a_supervised_run_survives_preemption_and_leaves_no_slice_behind(plan, status, slices, script, tmp_path):
    assert script("supervise.sh", *AWKWARD, plan=plan).returncode == status
    assert len(calls(tmp_path, "create")) == len(calls(tmp_path, "delete")) == slices
    assert (tmp_path / "plan").read_text() == ""


def test_supervising_a_run_that_preemption_would_lose_is_refused(script):
    done = script("supervise.sh", "train", "scinet/etth1_24", "--out", "runs/a")
    assert (done.returncode, "gs://" in done.stderr) == (2, True)
