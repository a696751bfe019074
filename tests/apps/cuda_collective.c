/* As much of NCCL as it takes to launch a kernel for a collective; with -DNON_BLOCKING, from a thread of its own. */
#include <pthread.h>

void launch_for_library(const char* name);

static void* launch(void* unused) {
  launch_for_library("ncclDevKernel_AllReduce");
  return unused;
}

int ncclAllReduce(void) {
#ifdef NON_BLOCKING
  pthread_t thread;
  return pthread_create(&thread, 0, launch, 0) || pthread_join(thread, 0);
#else
  return launch(0) != 0;
#endif
}
