#!/bin/bash
#SBATCH --job-name=hcbi
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
#
# `hcbi run` as one MPI job. Three minutes before its time is up it saves, and queues itself again.
#
#     sbatch --ntasks=200 cluster/hcbi.slurm frames/ --instrument instrument.toml -o result
#
# Submit from a shell that has the site's MPI loaded and hcbi's environment active.
# hcbi-array.sh submits this script too.
set -euo pipefail
export OMP_NUM_THREADS="${SLURM_CPUS_PER_TASK:-1}"

command=(hcbi run "$@")
if [[ -n ${HCBI_PARTS:-} ]]; then command+=(--part "$SLURM_ARRAY_TASK_ID/$HCBI_PARTS"); fi
if ((SLURM_NTASKS > 1)); then command=(mpiexec -n "$SLURM_NTASKS" "${command[@]}"); fi

# In the background, since bash runs a trap only between commands.
"${command[@]}" &
job=$!
warned=false
trap 'warned=true; kill -USR1 "$job"' USR1
status=0
wait "$job" || status=$?
if ! $warned; then exit "$status"; fi
# One task of an array has the array's own SLURM_JOB_ID, which would requeue every task.
own=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
wait "$job" || scontrol requeue "${own:-$SLURM_JOB_ID}"
