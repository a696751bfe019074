#include "probes/kokkos/kernel_labels.hpp"

#include <cstdio>

#include "runtime/containers.hpp"
#include "runtime/hooks.hpp"

namespace hpcprof::kokkos {
namespace {

constexpr size_t kMaxKnown = 1 << 18;

char* (*demangle)(const char*, char*, size_t*, int*);
Mutex mutex;
HashMap<Label*> readable;  // by the label as it came

// A class, a nested class or a local one. "3DFT" could be the class DFT, but is more likely a label.
bool may_be_type(const char* name) {
  if (name[0] >= '1' && name[0] <= '3' && (name[1] == 'D' || name[1] == 'd')) return false;
  return (name[0] >= '1' && name[0] <= '9') || name[0] == 'N' || name[0] == 'Z';
}

// Null unless it is "functor" or "functor/tag".
Label* demangled(const char* name) {
  const char* slash = std::strchr(name, '/');
  char* first = strndup(name, slash ? static_cast<size_t>(slash - name) : kMaxTextBytes);
  char* functor = first ? demangle(first, nullptr, nullptr, nullptr) : nullptr;
  char* tag = functor && slash ? demangle(slash + 1, nullptr, nullptr, nullptr) : nullptr;
  char* both = nullptr;
  if (tag && asprintf(&both, "%s/%s", functor, tag) < 0) both = nullptr;
  const char* text = slash ? both : functor;
  Label* label = text ? register_label(text) : nullptr;
  std::free(first), std::free(functor), std::free(tag), std::free(both);
  return label;
}

}  // namespace

void find_demangler(const void* kokkos) {
  void* found = find_symbol(kokkos, "__cxa_demangle");
  if (!found) return;
  pin_object(found);
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  demangle = reinterpret_cast<decltype(demangle)>(found);
}

Label* kernel_label(const char* name) {
  Label* label = register_label(name);
  if (!demangle || !may_be_type(label->name.text)) return label;
  const auto key = reinterpret_cast<uintptr_t>(label);
  {
    Lock lock(mutex);
    if (Label** known = readable.find(key)) return *known;
  }
  KeepErrno keep;
  if (Label* better = demangled(label->name.text)) label = better;
  Lock lock(mutex);
  if (Label** entry = readable.insert(key, kMaxKnown)) *entry = label;
  return label;
}

}  // namespace hpcprof::kokkos
