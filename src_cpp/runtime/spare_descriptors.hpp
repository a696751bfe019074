// Lets a probe reach the recorder from a program that has used up its descriptors.
#pragma once

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace hpcprof {

// Calls `attempt`, which needs two descriptors at most, leaves none open, and returns false with errno set if it fails.
// After EMFILE it runs again on a thread that has its own copy of the table of descriptors, with two of them closed.
// The caller is suspended meanwhile, so that thread can borrow its thread-locals, errno among them.
template <class Attempt>
bool despite_descriptor_limit(Attempt attempt) {
  if (attempt()) return true;
  if (errno != EMFILE) return false;
  constexpr size_t kStackBytes = 256 * 1024;
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return false;
  struct Job {
    Attempt& attempt;
    int error;
  } job{attempt, EMFILE};
  const auto work = [](void* argument) {
    Job& job = *static_cast<Job*>(argument);
    syscall(SYS_close, 0);  // not through the C library, where a tool may keep books on the program's files
    syscall(SYS_close, 1);
    job.error = job.attempt() ? 0 : errno;
    return 0;
  };
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  clone(work, static_cast<char*>(stack) + kStackBytes, CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK, &job);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  munmap(stack, kStackBytes);
  errno = job.error;
  return job.error == 0;
}

}  // namespace hpcprof
