// A preloaded library that starts a thread, with no signal blocked, in every process: as a threaded BLAS does.
#include <pthread.h>
#include <unistd.h>

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
}
