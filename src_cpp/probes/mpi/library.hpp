// The MPI library in this process: its ABI, and the local queries that the probe makes. None of them communicates.
#pragma once

#include <cstring>

#include "probes/mpi/abi.hpp"

namespace hpcprof::mpi {

struct Library : Abi {
  // Finds the library that holds `function`. False where its ABI is not one that we know.
  bool load(const void* function);

  Word handle(Word argument) const { return handle_bytes == 4 ? static_cast<uint32_t>(argument) : argument; }

  Word handle_at(const void* array, size_t index = 0) const {
    if (handle_bytes == 4) return static_cast<const uint32_t*>(array)[index];
    return static_cast<const Word*>(array)[index];
  }

  // Only for a type that the library has just accepted: an invalid one would end the job.
  int64_t bytes(int64_t count, Word type) const {
    int64_t size = 0;
    if (count > 0) type_size(type, &size);
    return size > 0 ? count * size : 0;
  }

  int64_t received_bytes(const int* status) const {
    int64_t count = 0;
    get_elements(status, byte, &count);
    return count > 0 ? count : 0;
  }

  bool is_error(int code, int error_class_wanted) const {
    int found = 0;
    error_class(code, &found);
    return found == error_class_wanted;
  }

  // How many neighbours a neighbourhood collective on `comm` sends to.
  int out_degree(Word comm, int rank) const;

  char version[200];  // one line
  int (*initialized)(int*);
  int (*finalized)(int*);
  int (*query_thread)(int*);
  int (*error_class)(int, int*);
  int (*type_size)(Word, int64_t*);
  int (*get_elements)(const int*, Word, int64_t*);
  int (*test_cancelled)(const int*, int*);
  int (*comm_rank)(Word, int*);
  int (*comm_size)(Word, int*);
  int (*comm_test_inter)(Word, int*);
  int (*comm_group)(Word, Word*);
  int (*comm_remote_group)(Word, Word*);
  int (*group_size)(Word, int*);
  int (*group_translate_ranks)(Word, int, const int*, Word, int*);
  int (*group_free)(Word*);
  int (*topo_test)(Word, int*);
  int (*cartdim_get)(Word, int*);
  int (*graph_neighbors_count)(Word, int, int*);
  int (*dist_graph_neighbors_count)(Word, int*, int*, int*);
};

extern Library library;

}  // namespace hpcprof::mpi
