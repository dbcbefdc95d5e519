#!/usr/bin/env bash
# From an environment with jaxts[cuda]: sbatch tpu_scripts/slurm.sbatch train scinet/etth1_24 --out runs/big
# JAX gives each task the GPU of its own number on the node, so the two counts below must agree.
#SBATCH --job-name=jaxts
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
# Before the time limit the tasks get SIGTERM, and save. A preempted job is queued again, and resumes.
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
if [[ ${1:-} == --dry-run ]]; then
  printf '%q ' srun jaxts "${@:2}"
  echo
else
  exec srun jaxts "$@"
fi
