// Memory objects, shared virtual memory (SVM) and mappings, for as long as they live.
#pragma once

#include "probes/opencl/library.hpp"

namespace hpcprof::opencl {

struct Allocation {
  uint64_t address;  // the handle, for a memory object
  int64_t bytes;
  int32_t device;
  bool fine_grain;
};

// Writes its free when the runtime destroys it, which may be long after its last release and on any thread.
void add_object(Thread& thread, Memory object, const Allocation& allocation);

// The free will carry the correlation of the last release.
void note_release(Memory object, int64_t correlation);

void add_svm(Thread& thread, const Allocation& allocation);
bool take_svm(const void* start, Allocation& allocation);

// The allocation that holds an address; all zeros for the host's own memory.
Allocation find_svm(const void* inside);

// `bytes` is what unmapping will copy back, perhaps nothing. `object` is null for SVM.
void add_mapping(Thread& thread, Memory object, const void* pointer, int64_t bytes);
int64_t take_mapping(Memory object, const void* pointer);

void forget_memory();

}  // namespace hpcprof::opencl
