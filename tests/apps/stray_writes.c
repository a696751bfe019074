/* `stray_writes SEED`: rank 1 writes noise over its own ring, a little for an odd seed and much for an even one. */
#include <hpcprof.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned char* find_ring(void) {
  char line[512];
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) {
    if (strstr(line, "hpcprof-ring")) return (unsigned char*)strtoul(line, NULL, 16);
  }
  exit(2);
}

int main(int count, char** arguments) {
  int rank, value = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < 50; ++step) {
    MPI_Request request;
    hpcprof_push("step");
    MPI_Irecv(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&step, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    hpcprof_pop();
  }
  if (rank == 1) {
    unsigned char* ring = find_ring();
    const int seed = atoi(arguments[1]);
    srand(seed);
    ring[0] ^= 1;
    for (int hit = 0; hit < (seed % 2 ? 100 : 100000); ++hit) ring[1 + rand() % 40000] = (unsigned char)rand();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  printf("%d\n", value);
  return 0;
}
