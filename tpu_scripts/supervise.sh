#!/usr/bin/env bash
# Run `jaxts ARGUMENTS...` to its end: create, install and launch, and do so again after each preemption.
# A slice that this script created is deleted when the command ends. Ctrl-C leaves everything running.
# shellcheck source=tpu_scripts/common.sh
source "$(dirname "$0")/common.sh"

durable=0 previous=
for word in "$@"; do
  if [[ $word == --out=gs://* || ($previous == --out && $word == gs://*) ]]; then durable=1; fi
  previous=$word
done
((durable)) || fail "Preemption wipes a slice's disks. Add --out gs://BUCKET/FOLDER."
if dry; then
  "$SCRIPTS/create.sh" && "$SCRIPTS/install.sh" && "$SCRIPTS/launch.sh" "$@" && "$SCRIPTS/delete.sh"
  exit
fi

state > /dev/null # Without credentials there is nothing to wait for.
ours=0 installed=0 launched=0 failures=0
finish() {
  ((!launched)) || on_workers 'tail -n 20 ~/jaxts.log' || true
  ((!ours)) || "$SCRIPTS/delete.sh"
  exit "$1"
}
failed() { ((++failures < 3)) || finish 1; }

while true; do
  now=$(state) || now=UNKNOWN
  case $now in
    "" | SUSPENDED | FAILED)
      [[ $now != SUSPENDED ]] || failures=0
      [[ -z $now ]] || "$SCRIPTS/delete.sh" || { failed && pause && continue; }
      ours=1 installed=0 launched=0
      "$SCRIPTS/create.sh" || failed
      continue
      ;;
    ACTIVE)
      if ((!launched)); then
        { ((installed)) || "$SCRIPTS/install.sh"; } && installed=1 && "$SCRIPTS/launch.sh" "$@" && launched=1
        ((launched)) || failed
      # A worker with a free lock and no status was restarted.
      elif ends=$(on_workers 'flock -n ~/jaxts.lock true && { cat ~/jaxts.status 2> /dev/null || echo 1; } || echo running'); then
        if ! grep -q running <<< "$ends"; then
          grep -qvx 0 <<< "$ends" || finish 0
          ! grep -qx 2 <<< "$ends" || finish 2
          failed
          launched=0
        fi
      fi
      ;;
  esac
  pause
done
