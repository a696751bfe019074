// Does what each argument says, in turn. A step is one event: a mark, or with -DWITH_MPI a send whose tag counts.
//
//   N            N steps, at once
//   await=PATH   waits for that file
//   say          prints the number of steps so far
//   ledger=DIR   from now on keeps its own record in DIR/<rank>: the number of steps, then the time after each
//   hog          uses up the descriptors; at the end it checks that they are as it left them
//   forever      steps in bursts of random length
//   abort=PATH, segfault=PATH    the same, until that file exists and rank 1 ends so
#include <fcntl.h>
#include <hpcprof.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { kLedgerWords = 1 << 24 };

static int rank;
static long steps;
static volatile long* ledger;

static void step(void) {
#ifdef WITH_MPI
  MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, steps % 30000, MPI_COMM_WORLD);
#else
  hpcprof_mark("step", NULL);
#endif
  ++steps;
  if (ledger && steps < kLedgerWords) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    ledger[steps] = now.tv_sec * 1000000000 + now.tv_nsec;
    ledger[0] = steps;
  }
}

static void open_ledger(const char* folder) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", folder, rank);
  const int file = open(path, O_RDWR | O_CREAT, 0644);
  if (file < 0 || ftruncate(file, kLedgerWords * sizeof(long))) exit(90);
  ledger = mmap(NULL, kLedgerWords * sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void burst(void) {
  for (int count = rand() % 600; count; --count) step();
  usleep(10000);
}

static const char* after(const char* word, const char* prefix) {
  return strncmp(word, prefix, strlen(prefix)) ? NULL : word + strlen(prefix);
}

int main(int argc, char** argv) {
  int hogged = 0;
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifdef WITH_MPI
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
  for (char** word = argv + 1; *word; ++word) {
    const char* path;
    for (long count = atol(*word); count; --count) step();
    if ((path = after(*word, "await="))) {
      while (access(path, F_OK)) usleep(10000);
    }
    if ((path = after(*word, "ledger="))) open_ledger(path);
    if (!strcmp(*word, "say")) printf("%ld\n", steps), fflush(stdout);
    if (!strcmp(*word, "hog")) {
      setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
      while (dup(0) >= 0) hogged = 1;
    }
    while (!strcmp(*word, "forever")) burst();
    if ((path = after(*word, "abort=")) || (path = after(*word, "segfault="))) {
      while (rank != 1 || access(path, F_OK)) burst();
#ifdef WITH_MPI
      if (**word == 'a') MPI_Abort(MPI_COMM_WORLD, 5);
#endif
      signal(SIGSEGV, SIG_DFL);
      *(volatile int*)NULL = 0;
    }
  }
  if (hogged && (dup(0) >= 0 || fcntl(0, F_GETFD) < 0 || fcntl(1, F_GETFD) < 0)) return 91;
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return 0;
}
