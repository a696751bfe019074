// Marks a moment, and then uses MPI as far as its argument says: "none", "unfinalized" or "whole".
#include <hpcprof.h>
#include <mpi.h>
#include <string.h>

int main(int argc, char** argv) {
  hpcprof_mark("started", NULL);
  if (strcmp(argv[1], "none") == 0) return 0;
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  return strcmp(argv[1], "whole") == 0 ? MPI_Finalize() : 0;
}
