// Steps of many cheap events and one sum. Arguments: the steps, and the one in which rank 1 stalls for two seconds.
// Rank 1 prints when it stalled. With "polls" alone, rank 0 polls for a message that takes half a second to come.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void poll_for_a_message(int rank) {
  int done = 0, found, value = 0;
  long polls = 0, outside_ns = 0;
  MPI_Request request;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) usleep(500000), MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  if (rank != 0) return;
  MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  for (; !done; ++polls) {
    const long start = now_ns();
    while (now_ns() < start + 2000) continue;
    outside_ns += now_ns() - start;
    MPI_Iprobe(1, 1 + polls % 2, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  printf("%ld %ld\n", polls, outside_ns);
}

int main(int argc, char** argv) {
  int rank, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(argv[1], "polls") == 0) poll_for_a_message(rank);
  for (int step = 0; step < atoi(argv[1]); ++step) {
    // Tags and sizes that no compressor can predict.
    for (int call = 0; call < 10000; ++call) {
      MPI_Send(&sum, rand() % 1000000, MPI_BYTE, MPI_PROC_NULL, rand() % 32768, MPI_COMM_WORLD);
    }
    if (rank == 1 && step == atoi(argv[2])) printf("%ld\n", now_ns()), fflush(stdout), sleep(2);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
