// The OpenCL functions that the probe calls, and the lock on what it remembers.
#pragma once

#include "probes/opencl/api.hpp"
#include "runtime/containers.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::opencl {

struct Library {
#define X(name, Result, parameters) Result(*name) parameters;
  HPCPROF_OPENCL_CALLED(X)
#undef X
};
extern Library library;

// Fills `library` from the object that holds `function`, the first time. False if that lacks any of them.
bool load_library(Thread& thread, const void* function);

// The answer to a clGet*Info query of fixed size, or `otherwise`.
template <class Value, class Object>
Value query(Int (*get)(Object, HPCPROF_CL_QUERY), Object object, Uint name, Value otherwise = {}) {
  Value value{};
  return get(object, name, sizeof value, &value, nullptr) == kSuccess ? value : otherwise;
}

inline uint64_t key_of(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

// Never held across a call to OpenCL: a runtime runs callbacks under locks of its own, and callbacks take this one.
class StateLock {
 public:
  StateLock() { acquire(); }
  ~StateLock() { release(); }
  StateLock(const StateLock&) = delete;
  StateLock& operator=(const StateLock&) = delete;

  static void acquire() {
    held_here = true;
    mutex_.lock();
  }
  static void release() {
    mutex_.unlock();
    held_here = false;
  }

  // For exit and fork, which a signal handler may call at any point.
  static inline HPCPROF_THREAD_LOCAL bool held_here = false;

 private:
  static inline Mutex mutex_;
};

}  // namespace hpcprof::opencl
