#!/bin/bash
# `hcbi run` as a Slurm job array of so many tasks, and a last job that joins their segments.
#
#     cluster/hcbi-array.sh 250 frames/ --instrument instrument.toml -o result
#
# No MPI is needed. Set SBATCH_PARTITION, SBATCH_TIMELIMIT and the like in the environment.
set -euo pipefail
if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 TASKS ARGUMENTS_OF_HCBI_RUN..." >&2
    exit 2
fi
parts=$1
shift
script="$(dirname "$0")/hcbi.slurm"

array=$(HCBI_PARTS=$parts sbatch --parsable --ntasks=1 --array="0-$((parts - 1))" "$script" "$@")
# However the tasks end: the last job first does whatever they left.
sbatch --ntasks=1 --dependency="afterany:${array%%;*}" "$script" "$@"
