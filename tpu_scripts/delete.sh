#!/usr/bin/env bash
# Delete the slice and its request. Whatever is only on its disks is lost.
# shellcheck source=tpu_scripts/common.sh
source "$(dirname "$0")/common.sh"

tpus queued-resources delete "$TPU_NAME" --force --quiet
