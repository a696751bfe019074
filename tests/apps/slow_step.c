// Even steps, of which one is slow on every rank. Arguments: the number of steps, and the slow one, counted from 0.
//
// A barrier begins the first step and ends each. Each rank prints the length of every step by its own clock.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  double last = 0;
  for (int step = -1; step < atoi(argv[1]); ++step) {
    usleep(step == atoi(argv[2]) ? 1500000 : 80000);
    MPI_Barrier(MPI_COMM_WORLD);
    const double now = MPI_Wtime();
    if (step >= 0) printf("%d %.9f\n", step, now - last);
    fflush(stdout);
    last = now;
  }
  return MPI_Finalize();
}
