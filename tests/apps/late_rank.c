// Steps in which one rank is late for a sum. Arguments: that rank, the number of steps, and an exit status.
//
// Each step also has a call that returns at once, and prints the true time just before and after it: that of the wall
// clock's raw system call, which the test cluster leaves alone on both nodes.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long true_ns(void) {
  struct timespec now;
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char** argv) {
  int rank, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < atoi(argv[2]); ++step) {
    usleep(rank == atoi(argv[1]) ? 40000 : 5000);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    long before = 0, after = 0;
    for (int tag = 0; tag < 3; ++tag) {  // the last finds the caches warm
      before = true_ns();
      MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, tag, MPI_COMM_WORLD);
      after = true_ns();
    }
    printf("%d %ld %ld\n", rank, before, after);
    fflush(stdout);
  }
  MPI_Finalize();
  return argc > 3 ? atoi(argv[3]) : 0;
}
