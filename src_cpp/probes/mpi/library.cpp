#include "probes/mpi/library.hpp"

#include <initializer_list>

#include "runtime/hooks.hpp"

namespace hpcprof::mpi {

Library library;

namespace {

template <class Function>
bool find(Function*& function, const void* inside, const char* name) {
  function = reinterpret_cast<Function*>(find_symbol(inside, name));
  return function != nullptr;
}

// Squeezes the start of the library's own description into one line. It may be asked before MPI_Init.
bool read_version(const void* inside, char (&line)[sizeof Library::version]) {
  int (*get_version)(char*, int*);
  static char text[8192 + 1];  // the largest MPI_MAX_LIBRARY_VERSION_STRING
  int length = 0;
  if (!find(get_version, inside, "PMPI_Get_library_version") || get_version(text, &length) != 0) return false;
  size_t used = 0;
  for (const char* at = text; *at && *at != '\n' && used + 1 < sizeof line; ++at) {
    const bool blank = *at == ' ' || *at == '\t';
    if (!blank || (used && line[used - 1] != ' ')) line[used++] = blank ? ' ' : *at;
  }
  line[used] = '\0';
  return true;
}

bool identify(Abi& abi, const void* inside, const char* version) {
  int (*get_abi_version)(int*, int*);
  int major = -1, minor = -1;
  if (find(get_abi_version, inside, "PMPI_Abi_get_version") && get_abi_version(&major, &minor) == 0 && major > 0) {
    abi = kStandard;
    return major == 1;
  }
  const auto address = [&](const char* name) { return reinterpret_cast<Word>(find_symbol(inside, name)); };
  if (address("ompi_mpi_comm_world")) {
    abi = kOpenMpi;
    abi.world = address("ompi_mpi_comm_world");
    abi.self = address("ompi_mpi_comm_self");
    abi.null_comm = address("ompi_mpi_comm_null");
    abi.byte = address("ompi_mpi_byte");
    return abi.self && abi.null_comm && abi.byte;
  }
  // A library is never taken for MPICH by default: a wrong handle would crash the job. Its descendants that do not
  // say so in their version still export this function, which MPICH's mpi.h names.
  abi = kMpich;
  for (const char* maker : {"MPICH", "MVAPICH", "Intel(R) MPI"}) {
    if (std::strstr(version, maker)) return true;
  }
  return address("MPIR_Dup_fn") != 0;
}

}  // namespace

bool Library::load(const void* in) {
  pin_object(in);
  return read_version(in, version) && identify(*this, in, version) && find(initialized, in, "PMPI_Initialized") &&
         find(finalized, in, "PMPI_Finalized") && find(query_thread, in, "PMPI_Query_thread") &&
         find(error_class, in, "PMPI_Error_class") &&
         (find(type_size, in, "PMPI_Type_size_c") || find(type_size, in, "PMPI_Type_size_x")) &&
         (find(get_elements, in, "PMPI_Get_count_c") || find(get_elements, in, "PMPI_Get_elements_x")) &&
         find(test_cancelled, in, "PMPI_Test_cancelled") && find(comm_rank, in, "PMPI_Comm_rank") &&
         find(comm_size, in, "PMPI_Comm_size") && find(comm_test_inter, in, "PMPI_Comm_test_inter") &&
         find(comm_group, in, "PMPI_Comm_group") && find(comm_remote_group, in, "PMPI_Comm_remote_group") &&
         find(group_size, in, "PMPI_Group_size") && find(group_translate_ranks, in, "PMPI_Group_translate_ranks") &&
         find(group_free, in, "PMPI_Group_free") && find(topo_test, in, "PMPI_Topo_test") &&
         find(cartdim_get, in, "PMPI_Cartdim_get") && find(graph_neighbors_count, in, "PMPI_Graph_neighbors_count") &&
         find(dist_graph_neighbors_count, in, "PMPI_Dist_graph_neighbors_count");
}

int Library::out_degree(Word comm, int rank) const {
  int topology = kUndefined, degree = 0, ignored = 0;
  topo_test(comm, &topology);
  if (topology == cartesian) {
    cartdim_get(comm, &degree);
    return 2 * degree;
  }
  if (topology == graph) {
    graph_neighbors_count(comm, rank, &degree);
  } else if (topology != kUndefined) {
    dist_graph_neighbors_count(comm, &ignored, &degree, &ignored);
  }
  return degree;
}

}  // namespace hpcprof::mpi
