// Each library has NVTX's state to itself, under a hidden symbol. Its constant start is enough to find it.
#include <cstdio>
#include <cstring>

#include "probes/nvtx/probe.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/thread.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::nvtx {
namespace {

constexpr uint32_t kInitialised = 2;

// The start of nvtxGlobals_t.
struct Globals {
  uint32_t state;
  size_t callbacks_size;
  const void* get_functions;
  size_t version_size;
  uint32_t version, reserved;
  const void* set_version;
  const void* mark;  // null where no tool was found
};

bool is_missed(const Globals& globals, const ElfObject& object) {
  return globals.version_size == 24 && globals.callbacks_size == 16 && globals.state == kInitialised &&
         globals.version == 3 && object.contains(globals.get_functions) && object.contains(globals.set_version) &&
         !globals.mark;
}

bool was_initialised_without_a_tool(const dl_phdr_info& info) {
  const ElfObject object(info);
  for (const auto* segment = info.dlpi_phdr; segment != info.dlpi_phdr + info.dlpi_phnum; ++segment) {
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
    const uintptr_t first = info.dlpi_addr + segment->p_vaddr, end = first + segment->p_filesz;
    for (uintptr_t at = (first + 7) & ~uintptr_t{7}; at + sizeof(Globals) <= end; at += 8) {
      if (is_missed(*reinterpret_cast<const Globals*>(at), object)) return true;
    }
  }
  return false;
}

// NVTX loads its tool with dlopen, so the data of a library without that import need not be read.
bool may_hold_nvtx(const dl_phdr_info& info) {
  bool found = false;
  ElfObject(info).for_each_import([&](const char* name, void**) { found |= std::strcmp(name, "dlopen") == 0; });
  return found;
}

}  // namespace

void report_missed_libraries() {
  if (!wanted<MarkerApiRow>() && !wanted<RcclApiRow>()) return;
  char names[600];
  size_t length = 0;
  for_each_object([&](const dl_phdr_info& info) {
    if (!may_hold_nvtx(info) || !was_initialised_without_a_tool(info)) return true;
    const char* slash = std::strrchr(info.dlpi_name, '/');
    const char* name = slash ? slash + 1 : *info.dlpi_name ? info.dlpi_name : "the program";
    length +=
        static_cast<size_t>(std::snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "", name));
    return length < sizeof names;
  });
  if (length)
    report_late("nvtx", "NVTX markers from %s are not recorded: NVTX was first used there outside a Collector.", names);
}

}  // namespace hpcprof::nvtx
