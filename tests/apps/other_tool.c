// Another MPI tool: it counts barriers and passes them on, by PMPI or by RTLD_NEXT.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int MPI_Barrier(MPI_Comm comm) {
  puts("the other tool saw a barrier");
#ifdef BY_NEXT
  return ((int (*)(MPI_Comm))dlsym(RTLD_NEXT, "MPI_Barrier"))(comm);
#else
  return PMPI_Barrier(comm);
#endif
}
