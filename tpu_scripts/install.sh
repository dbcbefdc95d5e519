#!/usr/bin/env bash
# Copy this checkout, without what git ignores, to ~/jaxts on every worker, and install it there.
# shellcheck source=tpu_scripts/common.sh
source "$(dirname "$0")/common.sh"

archive=$(mktemp -d)/jaxts.tar.gz
trap 'rm -r "$(dirname "$archive")"' EXIT
cd "$SCRIPTS/.."
if ! dry; then
  git ls-files -z --cached --others --exclude-standard | while IFS= read -r -d '' file; do
    [[ ! -e $file ]] || printf '%s\0' "$file"
  done | tar --null -T - -czf "$archive"
fi
tpus tpu-vm scp "$archive" "$TPU_NAME:jaxts.tar.gz" --worker=all
# The images' own Python is too old, so uv fetches the one in .python-version.
on_workers 'set -e
mkdir -p ~/jaxts && cd ~/jaxts && tar -xzf ~/jaxts.tar.gz
python3 -m pip install --quiet --user uv
[ -d .venv ] || python3 -m uv venv .venv
python3 -m uv pip install --quiet --python .venv/bin/python -c requirements.lock -e ".[tpu,gcs,stream,search]"'
