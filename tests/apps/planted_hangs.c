// Three ranks take some healthy steps, and then hang in the way that the argument names, or go on being healthy.
#include <hpcprof.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, value, received;
static const char* name;

// Open MPI calls this in every wait when it is told to yield. So ranks that wait leave the cores to other tests.
int sched_yield(void) { return usleep(2000); }

static int is(const char* other) { return !strcmp(name, other); }
static void reduce(void) { MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD); }
static void receive(int source) { MPI_Recv(&value, 1, MPI_INT, source, 0, WORLD, IGNORE); }

static void spin(void) {
  hpcprof_push("solve");
  for (;;) pause();
}

static void exchange(int to, int from, int tag) {
  MPI_Request requests[2];
  MPI_Irecv(&received, 1, MPI_INT, from, 0, WORLD, &requests[0]);
  MPI_Isend(&value, 1, MPI_INT, to, tag, WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void* listen_for_ever(void* unused) {
  MPI_Recv(&(int){0}, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, IGNORE);
  return unused;
}

int main(int argc, char** argv) {
  int provided;
  name = argv[1];
  MPI_Init_thread(&argc, &argv, is("listeners") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(WORLD, &rank);
  const int next = (rank + 1) % 3, previous = (rank + 2) % 3;
  // More rows than a summary keeps.
  for (int step = 0; step < 20000; ++step) MPI_Barrier(MPI_COMM_SELF);
  for (int step = 0; step < 3; ++step) reduce(), exchange(next, previous, 0);

  if (is("skipped") && rank != 1) reduce();
  if (is("different")) rank == 1 ? (void)MPI_Barrier(WORLD) : reduce();
  if (is("receives")) receive(next);
  if (is("wrong_tag")) exchange(next, previous, 5);
  if (is("spins")) rank == 2 ? spin() : receive(rank ? 2 : 1);
  if (is("non_blocking")) {
    MPI_Request request;
    if (rank == 1) spin();
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, IGNORE);
  }
  if (is("polls")) {
    for (int found = rank != 1; !found; usleep(2000)) MPI_Iprobe(0, 7, WORLD, &found, IGNORE);
    reduce();
  }
  if (is("listeners")) {
    pthread_t thread;
    pthread_create(&thread, NULL, listen_for_ever, NULL);
    for (;;) pause();
  }
  if (is("imbalanced")) {
    for (int step = 0;; ++step) usleep(rank == 1 ? 3500000 : 0), reduce();
  }
  return MPI_Finalize();
}
