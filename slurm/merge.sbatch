#!/bin/bash
# Merges recordings, as a job that depends on the one that made them. It needs no GPU, whichever the job used.
#
#   sbatch --dependency=afterany:$job merge.sbatch hpcprof-$job [DIR...]
#
# afterany, not afterok: the report of a job that crashed, was cancelled or ran out of time says where it stopped.
#SBATCH --job-name=merge
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00

: "${1:?usage: sbatch --dependency=afterany:JOB merge.sbatch DIR [DIR...]}"
status=0
for directory in "$@"; do
  # Add --scratch PATH where TMPDIR is small or in memory.
  hpcprof merge --jobs "${SLURM_CPUS_PER_TASK:-1}" "$directory" || status=$?
done
exit $status
