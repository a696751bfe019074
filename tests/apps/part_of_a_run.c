// Steps of a ring exchange and a sum, for which rank 2 is 30 ms late. Each rank prints when it entered each sum.
// Arguments: the number of steps, and "pcontrol" for each rank to record from step 2 + rank up to step 8.
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank, size, sum;
  const int controls = argc > 2 && strcmp(argv[2], "pcontrol") == 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (controls) MPI_Pcontrol(0);
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  nvtxRangePushA("run");
  for (int step = 0; step < atoi(argv[1]); ++step) {
    if (controls && step == 2 + rank) MPI_Pcontrol(1);
    if (controls && step == 8) MPI_Pcontrol(0);
    if (controls) MPI_Pcontrol(-1, "another tool's region");
    nvtxRangePushA("step");
    static char sent[1000], received[1000];  // the size tells the steps apart, so that a wrong match shows
    MPI_Sendrecv(sent, step, MPI_BYTE, (rank + 1) % size, 0, received, step, MPI_BYTE, (rank + size - 1) % size, 0,
                 comm, MPI_STATUS_IGNORE);
    usleep(rank == 2 ? 35000 : 5000);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    nvtxRangePop();
    nvtxMarkA("between steps");
    printf("%d %d %ld\n", rank, step, now.tv_sec * 1000000000 + now.tv_nsec);
    fflush(stdout);
  }
  nvtxRangePop();
  MPI_Finalize();
}
