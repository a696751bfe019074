// The SDK's exit handlers destroy its state but leave its wrappers in HSA's table, where they abort on the next copy.
// No moment is safe for them: any library's destructor may still use HIP, and HIP may be gone after the last of those.
// They also wait without limit for the GPU's queues, even in a forked child, which has none.
#include "probes/rocm/exit.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "probes/rocm/work.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::rocm {
namespace {

std::atomic<bool> kept_alive;

int discard_handler(void (*)(void*), void*, void*) { return 0; }

// Not with a Hook, which would apply to every object.
void redirect(const ElfObject& object, void** slot) {
  const size_t page_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(slot) & ~(page_size - 1));
  const bool read_only = object.is_protected(slot, page_size);
  if (read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(slot, reinterpret_cast<void*>(discard_handler), __ATOMIC_RELEASE);
  if (read_only) mprotect(page, page_size, PROT_READ);
  kept_alive = true;
}

// After the program's exit handlers and the destructors of its globals.
__attribute__((destructor)) void finish_for_sdk() {
  if (kept_alive) finish_work();
}

}  // namespace

void keep_sdk_alive(const void* inside) {
  KeepErrno keep;
  for_each_object([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    if (!object.contains(inside)) return true;
    object.for_each_import([&](const char* name, void** slot) {
      if (std::strcmp(name, "__cxa_atexit") == 0) redirect(object, slot);
    });
    return false;
  });
}

}  // namespace hpcprof::rocm
