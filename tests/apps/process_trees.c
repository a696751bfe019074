// Starts processes and threads in the way that its argument names. Each marks where it has been.
#define _GNU_SOURCE
#include <dirent.h>
#include <hpcprof.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char* self;
static atomic_int done;

static void mark(const char* name) { hpcprof_mark(name, NULL); }

static void reap(pid_t child) {
  int status;
  if (waitpid(child, &status, 0) != child || status != 0) exit(1);
}

static void children(void) {
  char command[1000];
  pid_t child;
  mark("parent");
  hpcprof_push("open at the fork");
  if (!(child = fork())) mark("fork"), exit(0);
  reap(child);
  if (!(child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))) mark("clone"), _exit(0);  // runs no fork handlers
  reap(child);
  if (!(child = vfork())) execl(self, self, "vfork", NULL), _exit(1);
  reap(child);
  posix_spawn(&child, self, NULL, NULL, (char*[]){self, "posix_spawn", NULL}, environ);
  reap(child);
  snprintf(command, sizeof command, "%s system", self);
  if (system(command) != 0) exit(1);
  hpcprof_pop();
  execl(self, self, "exec", NULL);
}

static void* once(void* unused) {
  mark("thread");
  return unused;
}

static void print_resources(void) {
  int descriptors = 0, rings = 0;
  long pages;
  char line[1000];
  DIR* folder = opendir("/proc/self/fd");
  while (readdir(folder)) ++descriptors;
  closedir(folder);
  FILE* file = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, file)) rings += strstr(line, "hpcprof-ring") != NULL;
  fclose(file);
  file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%ld", &pages) == 1) printf("%d %d %ld\n", descriptors, rings, pages * getpagesize());
  fclose(file);
}

static void threads(void) {
  for (int wave = 0; wave < 1000; ++wave) {
    pthread_t ids[4];
    for (int n = 0; n < 4; ++n) pthread_create(&ids[n], NULL, once, NULL);
    for (int n = 0; n < 4; ++n) pthread_join(ids[n], NULL);
    if (wave == 0 || wave == 999) print_resources();
  }
}

// Keeps the probes' locks busy: with new threads, and new names.
static void* churn(void* unused) {
  for (int count = 0; !done; ++count) {
    char name[32];
    pthread_t id;
    snprintf(name, sizeof name, "name %d", count);
    hpcprof_end(hpcprof_begin(name, HPCPROF_PROCESS, name));
    pthread_create(&id, NULL, once, NULL);
    pthread_join(id, NULL);
  }
  return unused;
}

static void forks(void) {
  pthread_t id;
  pthread_create(&id, NULL, churn, NULL);
  for (int count = 0; count < 200; ++count) {
    const pid_t child = fork();
    if (!child) alarm(60), hpcprof_end(hpcprof_begin("fork", HPCPROF_PROCESS, "children")), _exit(0);
    reap(child);
  }
  done = 1;
  pthread_join(id, NULL);
}

// It keeps the standard streams, and goes on when a line comes.
static void leave_a_daemon(void) {
  int started[2];
  char byte;
  if (pipe(started) != 0) exit(1);
  if (fork()) exit(read(started[0], &byte, 1) != 1);
  setsid();
  mark("daemon");
  if (write(started[1], "", 1) != 1) exit(1);
  getchar();
  for (int count = 0; count < 200000; ++count) mark("too late");
  puts("still here");
}

int main(int argc, char** argv) {
  self = argv[0];
  if (strcmp(argv[1], "children") == 0) {
    children();
  } else if (strcmp(argv[1], "threads") == 0) {
    threads();
  } else if (strcmp(argv[1], "forks") == 0) {
    forks();
  } else if (strcmp(argv[1], "daemon") == 0) {
    leave_a_daemon();
  } else {
    mark(argv[1]);
  }
}
