#!/bin/bash
# Records one job, and merges it in the same allocation.
#
#   sbatch --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 profile.sbatch ./app ARGS...     AMD MI250X: 8 dies a node
#   sbatch --nodes=4 --ntasks-per-node=4 --gpus-per-node=4 profile.sbatch ./app ARGS...     AMD MI300A, NVIDIA H100
#
# A job that reaches its time limit leaves no time to merge. Its rank files are safe: see merge.sbatch.
#SBATCH --job-name=profile
#SBATCH --time=00:30:00

# Load the application's modules here, as without hpcprof: `module load rocm` or `module load cuda`.
# hpcprof itself is the same for both vendors. If srun needs --mpi=pmix or --mpi=pmi2, set SLURM_MPI_TYPE.

: "${1:?usage: sbatch [options] profile.sbatch APP [ARGS...]}"
output=${HPCPROF_OUTPUT:-hpcprof-$SLURM_JOB_ID} # on a file system that all nodes share

# One GPU for each rank, the nearest to its cores, where the job has GPUs.
srun ${SLURM_GPUS_ON_NODE:+--gpu-bind=closest} hpcprof -o "$output" -- "$@"
status=$?

hpcprof merge "$output"
exit $status
