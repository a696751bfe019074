// Parallel regions that do next to nothing, so that what a tool adds stands out.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local volatile int sink;

int main(int argc, char** argv) {
  const long regions = argc > 1 ? atol(argv[1]) : 1000;
  const double start = omp_get_wtime();
  for (long region = 0; region < regions; ++region) {
#pragma omp parallel for
    for (int at = 0; at < 64; ++at) sink = at;
  }
  printf("ns_per_region %.1f\n", (omp_get_wtime() - start) * 1e9 / regions);
}
