#!/bin/bash
# Records and merges each task of a job array in a folder of its own. {} in an argument becomes the task's index.
#
#   sbatch --array=1-8 --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 array.sbatch ./app case-{}.in
#
# Give each node as many tasks as it has GPUs: 8 for AMD MI250X, 4 for most AMD MI300A and NVIDIA H100 nodes.
#SBATCH --job-name=profile-array
#SBATCH --array=0-1
#SBATCH --time=00:30:00

# Load the application's modules here, as without hpcprof: `module load rocm` or `module load cuda`.
# If srun needs --mpi=pmix or --mpi=pmi2, set SLURM_MPI_TYPE.

: "${1:?usage: sbatch [options] array.sbatch APP [ARGS...]}"
output=${HPCPROF_OUTPUT:-hpcprof-$SLURM_ARRAY_JOB_ID}/task-$SLURM_ARRAY_TASK_ID

srun ${SLURM_GPUS_ON_NODE:+--gpu-bind=closest} hpcprof -o "$output" -- "${@//\{\}/$SLURM_ARRAY_TASK_ID}"
status=$?

hpcprof merge "$output"
exit $status
