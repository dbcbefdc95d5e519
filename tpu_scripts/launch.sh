#!/usr/bin/env bash
# Start `jaxts ARGUMENTS...` on every worker, unless one is running. It outlives this connection.
# shellcheck source=tpu_scripts/common.sh
source "$(dirname "$0")/common.sh"

(($#)) || fail "Give the command's arguments, as in: launch.sh train scinet/etth1_24 --out gs://BUCKET/run"
settings=()
for name in JAXTS_CACHE TFDS_DATA_DIR JAX_DEFAULT_MATMUL_PRECISION; do
  # A local folder means nothing on a worker.
  if [[ ${!name:-} == gs://* || ($name == JAX_* && -n ${!name:-}) ]]; then settings+=("$name=${!name}"); fi
done
job="$(quoted env ${settings[@]+"${settings[@]}"} .venv/bin/jaxts "$@"); echo \$? > ~/jaxts.status"
on_workers "cd ~/jaxts || exit 1
exec 9> ~/jaxts.lock
flock -n 9 || { echo 'jaxts is already running here, so nothing was started.'; exit 0; }
rm -f ~/jaxts.status
nohup sh -c $(quoted "$job") >> ~/jaxts.log 2>&1 < /dev/null &"
