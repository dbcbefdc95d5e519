#!/usr/bin/env bash
# Follow the output of every worker, or of the one whose number is given.
# shellcheck source=tpu_scripts/common.sh
source "$(dirname "$0")/common.sh"

on_workers 'tail -n 40 -F ~/jaxts.log' "${1:-all}"
