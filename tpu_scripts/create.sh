#!/usr/bin/env bash
# Request a slice, and wait until it is ready.
# shellcheck source=tpu_scripts/common.sh
source "$(dirname "$0")/common.sh"

type=${TPU_TYPE:-v5litepod-8}
case $type in
  v6e-*) runtime=v2-alpha-tpuv6e ;;
  v5p-*) runtime=v2-alpha-tpuv5 ;;
  v5litepod-*) runtime=v2-alpha-tpuv5-lite ;;
  *) runtime=tpu-ubuntu2204-base ;;
esac
[[ ${TPU_SPOT:-0} == 0 ]] || set -- --spot "$@"
tpus queued-resources create "$TPU_NAME" "--node-id=$TPU_NAME" "--accelerator-type=$type" \
  "--runtime-version=${TPU_RUNTIME:-$runtime}" "$@"
until dry; do
  now=$(state) || now=UNKNOWN
  case $now in
    ACTIVE) break ;;
    FAILED | SUSPENDING | SUSPENDED | "")
      echo "The request for $TPU_NAME is ${now:-gone}. Run delete.sh, check your quota, and try again." >&2
      exit 1
      ;;
  esac
  echo "$TPU_NAME is $now." >&2
  pause
done
