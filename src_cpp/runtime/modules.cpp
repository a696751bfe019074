#include "runtime/modules.hpp"

#include <unistd.h>

#include <climits>
#include <cstdio>

#include "runtime/containers.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/thread.hpp"

namespace hpcprof {
namespace {

HashMap<bool> described;  // touched only inside walk_objects, whose lock guards it

int describe(dl_phdr_info* info, size_t, void* argument) {
  bool* known = described.insert(mix(info->dlpi_addr, hash_text(info->dlpi_name)));
  if (!known || *known) return 0;
  *known = true;

  std::string_view path = info->dlpi_name;
  char executable[PATH_MAX];
  if (path.empty()) {
    const ssize_t length = readlink("/proc/self/exe", executable, sizeof executable);
    if (length > 0) path = {executable, static_cast<size_t>(length)};
  }
  const ElfObject object(*info);
  char hex[129];
  size_t digits = 0;
  for (unsigned char byte : object.build_id()) {
    if (digits + 2 < sizeof hex) digits += static_cast<size_t>(std::snprintf(hex + digits, 3, "%02x", byte));
  }

  Thread& thread = *static_cast<Thread*>(argument);
  ModulesRow row;
  row.base = info->dlpi_addr;
  row.low = object.low();
  row.high = object.high();
  row.path = thread.text(0, path, Priority::kDescription);
  row.build_id = thread.text(1, {hex, digits}, Priority::kDescription);
  thread.write(row);
  return 0;
}

}  // namespace

void describe_new_modules(Thread& thread) { walk_objects(describe, &thread); }

void forget_modules() { described = {}; }  // not freed: another thread may have been changing it at the fork

}  // namespace hpcprof
