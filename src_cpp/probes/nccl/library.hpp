// What the probe asks of the library. Only from inside a call, so that other routes do not report the questions.
#pragma once

#include "probes/nccl/communicators.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::nccl {

// The first time, finds the functions and notes the version. `inside` is an address in the library, or null.
void load_library(Thread& thread, const void* inside);

// Notes a library that only its NVTX ranges show, unless one with a version is known.
void note_hidden_library(Thread& thread);

// Fills in the rank, size and device of a handle that the library has made or accepted. False if it cannot say yet.
bool ask_library(Comm comm, Member& member);

}  // namespace hpcprof::nccl
