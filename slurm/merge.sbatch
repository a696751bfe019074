#!/bin/bash
# Merges recordings, as a job that depends on the one that made them. It needs no GPU, whichever the job used.
#
#   sbatch --dependency=afterany:$job merge.sbatch hpcprof-$job [DIR...]
#   sbatch --dependency=afterany:$job --nodes=8 --cpus-per-task=32 merge.sbatch hpcprof-$job     for a very large job
#
# afterany, not afterok: the report of a job that crashed, was cancelled or ran out of time says where it stopped.
#SBATCH --job-name=merge
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00

# Several nodes share the work through MPI: load its module here. If srun needs --mpi=pmix or --mpi=pmi2, set
# SLURM_MPI_TYPE. One node needs no MPI.

: "${1:?usage: sbatch --dependency=afterany:JOB merge.sbatch DIR [DIR...]}"
cores=${SLURM_CPUS_PER_TASK:-1}
status=0
for directory in "$@"; do
  # Add --scratch PATH where TMPDIR is small or in memory. The nodes need not share it.
  srun --cpus-per-task="$cores" hpcprof merge --jobs "$cores" "$directory" || status=$?
done
exit $status
