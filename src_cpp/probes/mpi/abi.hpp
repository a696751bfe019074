// What differs between MPI libraries' binary interfaces. The tests compare these values with each library's mpi.h.
#pragma once

#include <cstdint>

namespace hpcprof::mpi {

// Every argument of an MPI function is an integer or a pointer, and on x86-64 and aarch64 each of those takes one
// register or one 8-byte stack slot. So one wrapper that passes words on serves every ABI. The upper half of a word
// that holds an int is undefined.
using Word = uintptr_t;

struct Abi {
  const char* name;
  unsigned handle_bytes;  // MPI_File is a pointer in all of them
  unsigned status_ints, source_at, tag_at, error_at;
  int any_source, any_tag, null_process, root;
  int cartesian, graph, thread_multiple, truncated, error_in_status;
  Word in_place, ignore_status;
  Word world, self, null_comm, byte;  // Open MPI's are addresses, which are looked up
};

constexpr int kUndefined = -32766;
constexpr unsigned kMaxStatusInts = 8;

// clang-format off
constexpr Abi kOpenMpi{"Open MPI", 8,  6, 0, 1, 2,  -1, -1, -2, -4,  1, 2, 3, 15, 18,  1, 0,  0, 0, 0, 0};
constexpr Abi kMpich{"MPICH", 4,  5, 2, 3, 4,  -2, -1, -1, -3,  2, 1, 3, 14, 17,  ~Word{0}, 1,
                     0x44000000, 0x44000001, 0x04000000, 0x4c00010d};
constexpr Abi kStandard{"standard", 8,  8, 0, 1, 2,  -1, -2, -3, -4,  211, 212, 4096, 15, 19,  1, 0,
                        0x101, 0x102, 0x100, 0x247};
// clang-format on

}  // namespace hpcprof::mpi
