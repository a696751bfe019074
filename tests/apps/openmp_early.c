// A parallel region before main, and in a library before the preloaded one has started.
static volatile int sink;

__attribute__((constructor)) static void early(void) {
#pragma omp parallel num_threads(2)
  sink = 1;
  sink = 2;
}
