// Prints the differences between the probe's description of an ABI, named by ABI, and the real mpi.h.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <cstddef>
#include <cstdio>
#include <initializer_list>

#include "probes/mpi/abi.hpp"

#define SAME(ours, theirs)            \
  if ((long)(ours) != (long)(theirs)) \
  std::printf("%s is %ld, but %s is %ld\n", #ours, (long)(ours), #theirs, (long)(theirs))

int main() {
  using namespace hpcprof::mpi;
  for (size_t size :
       {sizeof(MPI_Comm), sizeof(MPI_Request), sizeof(MPI_Datatype), sizeof(MPI_Win), sizeof(MPI_Group)}) {
    SAME(ABI.handle_bytes, size);
  }
  SAME(sizeof(Word), sizeof(MPI_File));
  SAME(sizeof(int64_t), sizeof(MPI_Count));
  SAME(ABI.status_ints * sizeof(int), sizeof(MPI_Status));
  SAME(ABI.status_ints <= kMaxStatusInts, true);
  SAME(ABI.source_at * sizeof(int), offsetof(MPI_Status, MPI_SOURCE));
  SAME(ABI.tag_at * sizeof(int), offsetof(MPI_Status, MPI_TAG));
  SAME(ABI.error_at * sizeof(int), offsetof(MPI_Status, MPI_ERROR));
  SAME(ABI.any_source, MPI_ANY_SOURCE);
  SAME(ABI.any_tag, MPI_ANY_TAG);
  SAME(ABI.null_process, MPI_PROC_NULL);
  SAME(ABI.root, MPI_ROOT);
  SAME(ABI.cartesian, MPI_CART);
  SAME(ABI.graph, MPI_GRAPH);
  SAME(ABI.thread_multiple, MPI_THREAD_MULTIPLE);
  SAME(ABI.truncated, MPI_ERR_TRUNCATE);
  SAME(ABI.error_in_status, MPI_ERR_IN_STATUS);
  SAME(ABI.in_place, MPI_IN_PLACE);
  SAME(ABI.ignore_status, MPI_STATUS_IGNORE);
  SAME(ABI.ignore_status, MPI_STATUSES_IGNORE);
  SAME(kUndefined, MPI_UNDEFINED);
#ifndef OPEN_MPI
  SAME(ABI.world, MPI_COMM_WORLD);
  SAME(ABI.self, MPI_COMM_SELF);
  SAME(ABI.null_comm, MPI_COMM_NULL);
  SAME(ABI.byte, MPI_BYTE);
#endif
  std::puts("compared");
}
