// A plug-in that uses MPI. Its host knows nothing of MPI.
#include <mpi.h>

#ifdef INIT_IN_CONSTRUCTOR
__attribute__((constructor))
#endif
static void
initialize(void) {
  int initialized;
  MPI_Initialized(&initialized);
  if (!initialized) MPI_Init(0, 0);
}

static int (*volatile through_table)(MPI_Comm) = MPI_Barrier;

int work(void) {
  initialize();
  MPI_Barrier(MPI_COMM_WORLD);
  through_table(MPI_COMM_WORLD);
  return MPI_Finalize();
}
