// Ranks that stop making progress, each in its own way. Given a file's name, they go on once that file exists.
#include <mpi.h>
#include <unistd.h>

static volatile int forever = 1;

__attribute__((noinline)) void spin(void) {
  while (forever) continue;
}

__attribute__((noinline)) void only_poll(void) {
  for (int found = 0; !found; usleep(100)) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) void synchronise(void) {
  MPI_Barrier(MPI_COMM_WORLD);  // the barrier
  forever = 0;
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc > 1) {
    while (access(argv[1], F_OK)) usleep(10000);
    for (;; usleep(10000)) MPI_Barrier(MPI_COMM_WORLD);
  }
  if (rank == 0) spin();
  if (rank == 1) only_poll();
  synchronise();
  return MPI_Finalize();
}
