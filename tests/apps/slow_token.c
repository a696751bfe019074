// Steps in which the last rank sleeps, and then sends a token down to rank 0. It prints how long it slept in all.
#include <hpcprof.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char** argv) {
  int rank, size, token = 0;
  long slept = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int step = 0; step < 5; ++step) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
      hpcprof_push("slow");
      const long before = now_ns();
      usleep(100000);
      slept += now_ns() - before;
      hpcprof_pop();
    } else {
      MPI_Recv(&token, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank > 0) MPI_Send(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD);
  }
  if (rank == size - 1) printf("%ld\n", slept);
  MPI_Finalize();
  return 0;
}
