#include "probes/nvtx/categories.hpp"

#include "runtime/containers.hpp"

namespace hpcprof::nvtx {
namespace {

constexpr size_t kMaxCategories = 1 << 20;

struct Domain {
  size_t creators;
  HashMap<Label*> categories;
};

struct Answer {
  uint64_t generation;
  Label* domain;
  uint32_t number;
  Label* name;
};

HashMap<Domain> domains;
size_t category_count;
std::atomic<uint64_t> generation;  // 0 until a category is named
HPCPROF_THREAD_LOCAL Answer last;  // so that threads in a loop do not contend for the lock

// NVTX may call before the probes are installed.
Mutex& domains_mutex() {
  static Mutex mutex;
  static pthread_once_t prepared = PTHREAD_ONCE_INIT;
  pthread_once(&prepared, [] { pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); }); });
  return mutex;
}

uint64_t key_of(const Label* domain) { return reinterpret_cast<uintptr_t>(domain) + 1; }

}  // namespace

Label* create_domain(Text name) {
  Label* label = register_label(name);
  KeepErrno keep;
  Lock lock(domains_mutex());
  if (Domain* domain = domains.insert(key_of(label))) ++domain->creators;
  return label;
}

void destroy_domain(Label* label) {
  KeepErrno keep;
  Lock lock(domains_mutex());
  Domain* domain = domains.find(key_of(label));
  if (!domain || !domain->creators || --domain->creators) return;
  if (domain->categories.size()) ++generation;
  category_count -= domain->categories.size();
  domain->categories.release();
  domains.erase(key_of(label));
}

void name_category(Label* label, uint32_t number, Text name) {
  Label* text = register_label(name);
  KeepErrno keep;
  Lock lock(domains_mutex());
  Domain* domain = category_count < kMaxCategories ? domains.insert(key_of(label)) : nullptr;
  if (Label** entry = domain ? domain->categories.insert(number) : nullptr) {
    category_count += !*entry;
    *entry = text;
    ++generation;
  }
}

Label* category_name(Label* label, uint32_t number) {
  const uint64_t current = generation.load(std::memory_order_acquire);
  if (!current) return nullptr;
  if (last.generation != current || last.domain != label || last.number != number) {
    Lock lock(domains_mutex());
    const Domain* domain = domains.find(key_of(label));
    Label** name = domain ? domain->categories.find(number) : nullptr;
    last = {current, label, number, name ? *name : nullptr};
  }
  return last.name;
}

}  // namespace hpcprof::nvtx
