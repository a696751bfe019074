#!/bin/bash
# Records one job and leaves the merge to merge.sbatch, so that no GPU waits for it.
#
#   job=$(sbatch --parsable --nodes=64 --ntasks-per-node=8 --gpus-per-node=8 record.sbatch ./app ARGS...)
#   sbatch --dependency=afterany:$job merge.sbatch hpcprof-$job
#
# Give each node as many tasks as it has GPUs: 8 for AMD MI250X, 4 for most AMD MI300A and NVIDIA H100 nodes.
#SBATCH --job-name=record
#SBATCH --time=00:30:00

# Load the application's modules here, as without hpcprof: `module load rocm` or `module load cuda`.
# If srun needs --mpi=pmix or --mpi=pmi2, set SLURM_MPI_TYPE.

: "${1:?usage: sbatch [options] record.sbatch APP [ARGS...]}"
srun ${SLURM_GPUS_ON_NODE:+--gpu-bind=closest} hpcprof -o "${HPCPROF_OUTPUT:-hpcprof-$SLURM_JOB_ID}" -- "$@"
