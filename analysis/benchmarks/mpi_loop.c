// As many small MPI calls as it can make: a ring exchange and a sum. Arguments: the number of calls on each rank, and
// if they are to be fewer, how many a second. Rank 0 prints the nanoseconds per call.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const long steps = atol(argv[1]) / 4;
  const double step_seconds = argc > 2 ? 4 / atof(argv[2]) : 0;
  double out[8] = {0}, in[8], sum;
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (long step = 0; step < steps; ++step) {
    while (step_seconds > 0 && step % 256 == 0 && MPI_Wtime() - start < (double)step * step_seconds) usleep(1000);
    MPI_Request request;
    MPI_Irecv(in, 8, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &request);
    MPI_Send(out, 1 + step % 8, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(in, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("ns_per_call %f\n", (MPI_Wtime() - start) * 1e9 / (4.0 * (double)steps));
  return MPI_Finalize();
}
