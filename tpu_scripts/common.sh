# shellcheck shell=bash
# What the other scripts share. docs/scale.md lists their settings.
set -euo pipefail

fail() {
  echo "Error: $*" >&2
  exit 2
}

if [[ ${1:-} == --dry-run ]]; then
  export DRY_RUN=1
  shift
fi
[[ -n ${TPU_NAME:-} && -n ${TPU_ZONE:-} ]] || fail "Set TPU_NAME and TPU_ZONE, as in TPU_NAME=jaxts TPU_ZONE=us-west4-a."
[[ $TPU_NAME =~ ^[a-z][-a-z0-9]*$ ]] || fail "TPU_NAME takes lower-case letters, digits and hyphens, from a letter on."
SCRIPTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export SCRIPTS

dry() { [[ ${DRY_RUN:-0} != 0 ]]; }

# The arguments as one line that any shell splits into the same words.
quoted() {
  local word line=() mark="'\\''"
  for word in "$@"; do
    if [[ $word =~ ^[-A-Za-z0-9_./:=,@%+]+$ ]]; then line+=("$word"); else line+=("'${word//\'/$mark}'"); fi
  done
  printf '%s' "${line[*]}"
}

tpus() {
  local command=(gcloud compute tpus "$@" "--zone=$TPU_ZONE" ${TPU_PROJECT:+"--project=$TPU_PROJECT"})
  if dry; then printf '%s\n' "$(quoted "${command[@]}")"; else "${command[@]}"; fi
}

on_workers() { tpus tpu-vm ssh "$TPU_NAME" "--worker=${2:-all}" "--command=$1"; }

# Of the request for the slice; nothing if there is none.
state() {
  tpus queued-resources list '--format=value(name.basename(),state.state)' | awk -v name="$TPU_NAME" '$1 == name { print $2 }'
}

pause() { sleep "${TPU_POLL_SECONDS:-30}"; }
