// 1,000 barriers; then rank 1 ends in the way that the argument names, while the others wait for it.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank;
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  sleep(2);  // the recorders are up, even on a busy machine
  for (int step = 0; step < 1000; ++step) MPI_Barrier(MPI_COMM_SELF);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) {
    if (!strcmp(argv[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 5);
    if (!strcmp(argv[1], "segfault")) signal(SIGSEGV, SIG_DFL), raise(SIGSEGV);
    pause();
  }
  MPI_Bcast(&rank, 1, MPI_INT, 1, MPI_COMM_WORLD);
  return MPI_Finalize();
}
