// Steps with a planted cause of waiting, for four ranks. Arguments: the mode, the number of steps, the delay in
// milliseconds, and "mended" to leave the delay out.
//
// Each rank prints, for each step, whether it was delayed, when its work was done, and when it came to the barrier.
// Rank 0 prints the loop's length.
#include <hpcprof.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char* mode;
static int rank, size;
static MPI_Comm pair;

static int is(const char* name) { return strcmp(mode, name) == 0; }

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int delayed(int step) {
  if (is("balanced") || is("balanced_ring")) return 1;
  if (is("moving")) return rank == step % size;
  if (is("two_slow")) return rank == 1 || rank == 3;
  return rank == (is("chain") ? 0 : 2);
}

static void work_in_regions(int extra_ms) {
  const hpcprof_region physics_region = hpcprof_begin("physics", HPCPROF_THREAD, NULL);
  const hpcprof_region chemistry_region = hpcprof_begin("chemistry", HPCPROF_THREAD, NULL);
  usleep(1000 * (2 + extra_ms));
  hpcprof_end(chemistry_region);
  const hpcprof_region transport_region = hpcprof_begin("transport", HPCPROF_THREAD, NULL);
  usleep(3000);
  hpcprof_end(transport_region);
  hpcprof_end(physics_region);
}

// Returns when it came to the barrier.
static long communicate(void) {
  int out = rank, in = 0, done = 0;
  const int left = (rank + size - 1) % size, right = (rank + 1) % size;
  MPI_Request requests[2];
  if (is("chain")) {
    if (rank > 0) MPI_Recv(&in, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // chain
    if (right > 0) MPI_Send(&out, 1, MPI_INT, right, 0, MPI_COMM_WORLD);
  } else if (is("late_root")) {
    MPI_Bcast(&out, 1, MPI_INT, 2, MPI_COMM_WORLD);  // late_root
  } else if (is("sub_communicator")) {
    MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, pair);  // sub_communicator
  } else if (is("late_receiver")) {
    if (rank != 2) MPI_Ssend(&out, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);  // late_receiver
    for (int peer = 0; rank == 2 && peer < size; ++peer) {
      if (peer != 2) MPI_Recv(&in, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  } else if (is("nonblocking") || is("polling") || is("balanced_ring")) {
    MPI_Irecv(&in, 1, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(&out, 1, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[1]);
    while (is("polling") && !done) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);  // polling
    if (!done) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);                             // nonblocking
  }
  const long met = now_ns();
  MPI_Barrier(MPI_COMM_WORLD);  // slow_rank region
  return met;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
  mode = argv[1];
  const int steps = atoi(argv[2]), delay_ms = argc > 4 ? 0 : atoi(argv[3]);
  long ready[steps], met[steps];
  const long start = now_ns();
  for (int step = 0; step < steps; ++step) {
    const int extra_ms = delayed(step) ? delay_ms : 0;
    if (is("region")) {
      const hpcprof_region step_region = hpcprof_begin("step", HPCPROF_THREAD, NULL);
      work_in_regions(extra_ms);
      ready[step] = now_ns();
      met[step] = communicate();
      hpcprof_end(step_region);
    } else {
      usleep(1000 * (5 + extra_ms));
      ready[step] = now_ns();
      met[step] = communicate();
    }
  }
  if (rank == 0) printf("loop %ld\n", now_ns() - start);
  for (int step = 0; step < steps; ++step) {
    printf("ready %d %d %d %ld %ld\n", step, rank, delayed(step), ready[step], met[step]);
    fflush(stdout);
  }
  MPI_Finalize();
  return 0;
}
