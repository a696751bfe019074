#include "probes/container/probe.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstring>
#include <initializer_list>
#include <string_view>

#include "probes/container/runtimes.hpp"
#include "probes/cuda/probe.hpp"
#include "probes/nvtx/probe.hpp"
#include "probes/openmp/probe.hpp"
#include "probes/rocm/probe.hpp"
#include "ring/variables.hpp"
#include "runtime/warnings.hpp"

// Everything here changes the strings in place. Go, in which most runtimes are written, reads the array that the kernel
// made and expects the auxiliary vector right behind it; and bash has an unsetenv that must not run before its main.

namespace hpcprof::container {
namespace {

using std::string_view;

// Leaves an empty HPCPROF_SOCKET in its place, which means "not recording", and fits wherever one of our values was.
void erase(const char* name) {
  char* value = std::getenv(name);
  if (!value) return;
  char* entry = value - std::strlen(name) - 1;
  const size_t room = std::strlen(entry), length = std::strlen(kSocketVariable);
  if (room <= length) return;
  std::memset(entry, 0, room);
  std::memcpy(entry, kSocketVariable, length);
  entry[length] = '=';
}

// Takes what `is_ours` accepts out of a list with colons. True if nothing else was in it.
template <class Test>
bool withdraw(const char* name, Test is_ours) {
  char* list = std::getenv(name);
  for (char* item = list; item && *item;) {
    const size_t length = std::strcspn(item, ":");
    char* next = item + length + (item[length] == ':');
    if (!is_ours(string_view(item, length))) {
      item = next;
    } else if (item == list && !*next) {
      erase(name);
      return true;
    } else {
      char* from = item[length] ? item : item - 1;  // an empty last item would mean the current folder
      const size_t rest = std::strlen(next), removed = static_cast<size_t>(next - from);
      std::memmove(from, next, rest);
      std::memset(from + rest, 0, removed);
      return false;
    }
  }
  return false;
}

void withdraw_variables(string_view library) {
  erase(kSocketVariable);  // while there is only one
  const size_t slash = library.rfind('/');
  const string_view folder(library.data(), slash == library.npos ? 0 : slash);
  const auto is_ours = [](string_view path) {
    path.remove_prefix(path.rfind('/') + 1);
    return path == "libhpcprof.so" || path == rocm::kToolLibrary;
  };
  for (const char* name : {"LD_PRELOAD", openmp::kToolsVariable, nvtx::kInjectionVariable, cuda::kInjectionVariable}) {
    withdraw(name, is_ours);
  }
  withdraw("LD_LIBRARY_PATH", [&](string_view path) { return !path.empty() && path == folder; });
  const char* forced = variable(rocm::kForceLoadVariable);
  if (withdraw(rocm::kToolsVariable, is_ours) && forced && string_view(forced) == "0") erase(rocm::kForceLoadVariable);
}

}  // namespace

void keep_out(char** argv) {
  // Unlike argv[0], this names the script where the runtime is one.
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  Dl_info self;
  if (!program || !argv || !*argv || !dladdr(reinterpret_cast<void*>(keep_out), &self)) return;
  const Entry entry = examine(program, argv + 1, self.dli_fname);
  if (entry.advice) tell("%s", entry.advice);
  if (entry.out_of_reach) withdraw_variables(self.dli_fname);
}

}  // namespace hpcprof::container
