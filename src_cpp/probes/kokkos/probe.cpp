// Has Kokkos take the probe for its tool, in front of the user's if there is one.
//
// Kokkos's variables are answered, not set. Releases up to 3.6 know only the older, later ones complain of it, and all
// end the program where two ways of naming a tool disagree, as they would once a job script named its own.
#include "probes/kokkos/probe.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "probes/kokkos/callbacks.hpp"
#include "probes/kokkos/kernel_labels.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/hooks.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/loader_hooks.hpp"
#include "runtime/process.hpp"

namespace hpcprof::kokkos {
namespace {

constexpr const char* kOldVariable = "KOKKOS_PROFILE_LIBRARY";
constexpr const char* kNewVariable = "KOKKOS_TOOLS_LIBS";
constexpr std::string_view kOldOption = "-kokkos-tools-library";
constexpr const char* kPrefix = "kokkosp_";
constexpr uintptr_t kNeighbourhood = 1 << 20;

const char* get_variable(const char* name);
Hook hooks[] HPCPROF_HOOK_TABLE = {{"getenv", reinterpret_cast<void*>(get_variable)}};

const char* own_path;
std::atomic<void*> tool_library;

const char* real_variable(const char* name) { return hooks[0].next_as<const char*(const char*)>()(name); }

// One function of Kokkos reads both variables, so its two literals lie together.
bool knows_new_variable(const char* old_literal) {
  const auto at = reinterpret_cast<uintptr_t>(old_literal);
  bool found = false;
  for_each_object([&](const dl_phdr_info& info) {
    for (auto* segment = info.dlpi_phdr; segment != info.dlpi_phdr + info.dlpi_phnum; ++segment) {
      const uintptr_t low = info.dlpi_addr + segment->p_vaddr, high = low + segment->p_memsz;
      if (segment->p_type != PT_LOAD || at < low || at >= high) continue;
      const uintptr_t from = at - std::min(at - low, kNeighbourhood), to = std::min(high, at + kNeighbourhood);
      found = memmem(reinterpret_cast<void*>(from), to - from, kNewVariable, std::strlen(kNewVariable));
      return false;
    }
    return true;
  });
  return found;
}

bool command_names_a_tool() {
  const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  char text[1024];
  size_t kept = 0;
  bool found = false;
  for (ssize_t count; !found && (count = read(file, text + kept, sizeof text - kept)) > 0;) {
    const size_t size = kept + static_cast<size_t>(count);
    found = std::string_view(text, size).find(kOldOption) != std::string_view::npos;
    kept = std::min(size, kOldOption.size());
    std::memmove(text, text + size - kept, kept);
  }
  close(file);
  return found;
}

// A variable that is set but empty names no tool.
const char* answer(const char* name, const char* value, bool old) {
  KeepErrno keep;
  const char* other = real_variable(old ? kNewVariable : kOldVariable);
  if (old && !knows_new_variable(name)) return command_names_a_tool() ? value : own_path;
  if (other && *other) return value;
  return old ? nullptr : own_path;
}

const char* get_variable(const char* name) {
  const char* value = real_variable(name);
  if (name[0] != 'K' || (value && *value)) return value;
  const bool old = std::strcmp(name, kOldVariable) == 0;
  return old || std::strcmp(name, kNewVariable) == 0 ? answer(name, value, old) : value;
}

// The first library that is asked for a callback is the one that Kokkos opened. Any other is a tool's own next tool.
void* look_up(void* library, const char* name) {
  void* theirs = dlsym(library, name);
  void* first = nullptr;
  if (tool_library.compare_exchange_strong(first, library)) {
    find_demangler(__builtin_return_address(0));
  } else if (first != library) {
    return theirs;
  }
  void* ours = callback_before(theirs, name + std::strlen(kPrefix));
  if (ours) dlerror();
  return ours ? ours : theirs;
}

}  // namespace

void install() {
  Dl_info self;
  if (!is_wanted() || !dladdr(&own_path, &self) || !(own_path = strdup(self.dli_fname))) return;
  add_hooks(hooks, 1);
  answer_lookups(kPrefix, look_up);
}

}  // namespace hpcprof::kokkos
