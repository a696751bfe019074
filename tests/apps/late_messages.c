// late_rank.c for two ranks, with messages there and back before each sum. With NO_SUM set they replace it.
#include <mpi.h>
#include <stdlib.h>

static void exchange(int rank) {
  int word = 0;
  for (int turn = 0; turn < 4; ++turn) {
    if (turn % 2 == rank) {
      MPI_Send(&word, 1, MPI_INT, 1 - rank, 9, MPI_COMM_WORLD);
    } else {
      MPI_Recv(&word, 1, MPI_INT, 1 - rank, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
}

#define MPI_Allreduce(...) (exchange(rank), getenv("NO_SUM") ? 0 : MPI_Allreduce(__VA_ARGS__))
#include "late_rank.c"
