// Two barriers: one called directly, and one through its address.
#include <mpi.h>

int main(void) {
  int (*volatile barrier)(MPI_Comm) = MPI_Barrier;
  MPI_Init(0, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
