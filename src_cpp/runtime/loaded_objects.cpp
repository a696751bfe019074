#include "runtime/loaded_objects.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>

#include "runtime/elf_object.hpp"
#include "runtime/thread.hpp"

namespace hpcprof {
namespace {

std::atomic<int> walks, forks;
HPCPROF_THREAD_LOCAL bool forking;

// Bounded, because another library's fork handler may need a lock that the waiting thread holds.
void wait_for_none(const std::atomic<int>& count) {
  for (int attempt = 0; count && attempt < 20'000; ++attempt) sleep_ns(50'000);
}

}  // namespace

void keep_walks_out_of_forks() {
  pthread_atfork([] { forking = true, ++forks, wait_for_none(walks); }, [] { forking = false, --forks; },
                 [] { forking = false, forks = 0, walks = 0; });
}

void walk_objects(int (*visit)(dl_phdr_info*, size_t, void*), void* argument) {
  ++walks;
  for (const int64_t start = forks ? node_ns() : 0; forks && !forking && (!start || node_ns() - start < kSecond);) {
    --walks;
    wait_for_none(forks);
    ++walks;
  }
  dl_iterate_phdr(visit, argument);
  --walks;
}

bool in_same_object(const void* first, const void* second) {
  bool same = false;
  for_each_object([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    same = object.contains(first) && object.contains(second);
    return !object.contains(first);
  });
  return same;
}

bool is_this_library(const char* path) {
  Dl_info self;
  struct stat ours, theirs;
  if (!dladdr(reinterpret_cast<void*>(is_this_library), &self)) return true;
  return std::strcmp(path, self.dli_fname) == 0 || (stat(self.dli_fname, &ours) == 0 && stat(path, &theirs) == 0 &&
                                                    ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

}  // namespace hpcprof
