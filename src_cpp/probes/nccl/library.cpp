#include "probes/nccl/library.hpp"

#include <dlfcn.h>

#include <cstdio>

#include "runtime/elf_object.hpp"
#include "runtime/hooks.hpp"
#include "runtime/loaded_objects.hpp"

namespace hpcprof::nccl {
namespace {

// Atomic, since threads may look at the same time: waiting for one that needs the loader's lock could deadlock.
struct Library {
#define X(name, parameters) std::atomic<Result(*) parameters> name;
  HPCPROF_NCCL_CALLED(X)
#undef X
} library;

std::atomic<bool> looked, complete;

// Null where there are several, since one must never be asked about another's handles.
const void* only_rccl() {
  const void* found = nullptr;
  int count = 0;
  for_each_object([&](const dl_phdr_info& info) {
    const char* slash = std::strrchr(info.dlpi_name, '/');
    const char* file = slash ? slash + 1 : info.dlpi_name;
    if (std::strncmp(file, "librccl", 7) == 0 && std::strncmp(file, "librccl-net", 11) != 0) {
      found = reinterpret_cast<const void*>(ElfObject(info).low());
      ++count;
    }
    return true;
  });
  return count == 1 ? found : nullptr;
}

// The object's own scope comes first, as the global one may hold another copy. The object is left open for good.
void* symbol_near(const void* inside, const char* name) {
  Dl_info info;
  void* object = dladdr(inside, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  void* symbol = object ? dlsym(object, name) : nullptr;
  dlerror();
  return symbol ? symbol : find_symbol(inside, name);
}

void note_version(Thread& thread) {
  const auto get_version = library.ncclGetVersion.load();
  int code = 0;
  Dl_info info;
  if (!get_version || get_version(&code) != kSuccess || !dladdr(reinterpret_cast<void*>(get_version), &info)) return;
  const int major = code < 10000 ? 1000 : 10000;  // the minor version has had two digits since 2.9
  char text[40];
  std::snprintf(text, sizeof text, "%d.%d.%d", code / major, code % major / 100, code % 100);
  thread.note(std::strstr(info.dli_fname, "librccl") ? "library.rccl" : "library.nccl", text);
}

}  // namespace

void load_library(Thread& thread, const void* inside) {
  if (looked.load(std::memory_order_acquire)) return;
  if (inside || (inside = only_rccl())) {
    bool all = true;
#define X(name, parameters)                                                          \
  library.name = reinterpret_cast<Result(*) parameters>(symbol_near(inside, #name)); \
  all = all && library.name.load();
    HPCPROF_NCCL_CALLED(X)
#undef X
    if (library.ncclCommCount.load()) pin_object(reinterpret_cast<void*>(library.ncclCommCount.load()));
    complete = all;
  }
  if (!looked.exchange(true)) note_version(thread);
}

void note_hidden_library(Thread& thread) {
  static std::atomic<bool> noted;
  if (!looked && !noted.load() && !noted.exchange(true)) thread.note("library.nccl", "linked statically");
}

bool ask_library(Comm comm, Member& member) {
  // The other questions are errors, which the library logs, while a non-blocking communicator is busy.
  Result state = kInProgress;
  if (!complete || library.ncclCommGetAsyncError.load()(comm, &state) != kSuccess || state != kSuccess) return false;
  Member answer = member;
  if (library.ncclCommCount.load()(comm, &answer.size) != kSuccess || answer.size <= 0 ||
      library.ncclCommUserRank.load()(comm, &answer.rank) != kSuccess ||
      library.ncclCommCuDevice.load()(comm, &answer.device) != kSuccess) {
    return false;
  }
  member = answer;
  return true;
}

}  // namespace hpcprof::nccl
