// OpenMP programs whose constructs can be counted by eye. The first argument chooses one.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;

__attribute__((noinline)) void constructs(void) {
#pragma omp parallel num_threads(3)  // constructs
  {
#pragma omp for schedule(dynamic)
    for (int at = 0; at < 30; ++at) sink = at;
#pragma omp single
    sink = 1;
#pragma omp barrier
#pragma omp taskwait
  }
  sink = 0;
}

__attribute__((noinline)) void nested(void) {
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
  {
#pragma omp parallel num_threads(2)
    sink = 1;
    sink = 2;
  }
#pragma omp parallel if (sink < 0)
  sink = 3;
}

// The leader starts its sleep only once the other thread is about to wait.
__attribute__((noinline)) void uneven(void) {
  static _Atomic int done;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
    while (!done) usleep(100);
    usleep(300000);
  } else {
    done = 1;
  }
  usleep(300000);
}

// One thread runs the task from inside a barrier, and prints its id.
static void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single nowait
#pragma omp task
  {
    printf("%d\n", gettid());
    usleep(200000);
  }
}

static void stuck(void) {
#pragma omp parallel num_threads(3)
  {
    if (omp_get_thread_num() == 1) pause();
#pragma omp barrier
  }
}

static void league(void) {
#pragma omp teams num_teams(2) thread_limit(1)
  sink = 1;
#pragma omp target nowait
  sink = 2;
#pragma omp taskwait
}

static void crowd(int threads) {
  for (int step = 0; step < 3; ++step) {
#pragma omp parallel num_threads(threads)
    sink = 1;
  }
}

static void forks(void) {
  crowd(2);
  if (fork() == 0) crowd(2), exit(0);
  wait(NULL);
}

int main(int argc, char** argv) {
  const char* what = argc > 1 ? argv[1] : "";
  if (!strcmp(what, "constructs")) {
    for (int step = 0; step < 5; ++step) constructs();
  }
  if (!strcmp(what, "nested")) nested();
  if (!strcmp(what, "uneven")) uneven(), constructs();
  if (!strcmp(what, "tasks")) tasks();
  if (!strcmp(what, "stuck")) stuck();
  if (!strcmp(what, "league")) league();
  if (!strcmp(what, "crowd")) crowd(atoi(argv[2]));
  if (!strcmp(what, "forks")) forks();
  return 0;
}
