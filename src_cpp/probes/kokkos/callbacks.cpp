#include "probes/kokkos/callbacks.hpp"

#include <cstdio>

#include "probes/kokkos/api.hpp"
#include "probes/kokkos/kernel_labels.hpp"
#include "probes/kokkos/nesting.hpp"
#include "runtime/containers.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::kokkos {
namespace {

constexpr size_t kMaxSections = 1 << 20;

// The user's tool. It sees every call, and the ids that Kokkos passes around are its own.
struct {
#define X(name, member, ...) void (*name)(__VA_ARGS__);
  HPCPROF_KOKKOS_CALLBACKS(X)
#undef X
} tool;

template <class... Parameters, class... Arguments>
void pass_on(void (*theirs)(Parameters...), Arguments... arguments) {
  if (!theirs) return;
  ranges::Echo echo;  // Kokkos's connectors repeat each call through NVTX or ROCTx
  theirs(arguments...);
}

struct Section {
  Label* name;
  uint32_t their_id;
  uint64_t key;  // while it runs
};

Mutex sections_mutex;
HashMap<Section> sections;
std::atomic<uint32_t> last_section;

Label for_category{{"parallel_for"}, true}, reduce_category{{"parallel_reduce"}, true},
    scan_category{{"parallel_scan"}, true}, section_category{{"section"}, true};

void init_library(int sequence, uint64_t version, uint32_t device_count, void* devices) {
  static pthread_once_t prepared = PTHREAD_ONCE_INIT;
  pthread_once(&prepared, [] {
    pthread_atfork([] { sections_mutex.lock(); }, [] { sections_mutex.unlock(); }, [] { sections_mutex.unlock(); });
  });
  if (version < kFirstWithSettings) {
    report("Kokkos before 3.4 waits for the device around every kernel when it has a tool, so none overlap here.");
  }
  pass_on(tool.init_library, sequence, version, device_count, devices);
}

// Kokkos fences around these callbacks unless told not to, and a tool that has them may count on that.
void request_tool_settings(uint32_t count, Settings* settings) {
  pass_on(tool.request_tool_settings, count, settings);
  if (!count) return;
  settings->global_fences &= tool.begin_parallel_for || tool.begin_parallel_reduce || tool.begin_parallel_scan ||
                             tool.end_parallel_for || tool.end_parallel_reduce || tool.end_parallel_scan ||
                             tool.push_profile_region || tool.pop_profile_region;
  if (settings->global_fences) {
    report("Another Kokkos tool has Kokkos wait for the device around every kernel, so none overlap here.");
  }
}

void declare_metadata(const char* key, const char* value) {
  if (Thread* thread = key && value && std::strcmp(key, "Kokkos Version") == 0 ? Thread::current() : nullptr) {
    char text[64];
    std::snprintf(text, sizeof text, "Kokkos %s", value);
    thread->note("library.kokkos", text);
  }
  pass_on(tool.declare_metadata, key, value);
}

void begin_kernel(const char* name, Label& category) {
  Label* label = kernel_label(name);
  begin_operation({MarkerSource::kKokkos, nullptr, label, MarkerKind::kKernel, &category}, label);
}

#define HPCPROF_KERNEL_CALLBACKS(pattern)                                          \
  void begin_parallel_##pattern(const char* name, uint32_t device, uint64_t* id) { \
    pass_on(tool.begin_parallel_##pattern, name, device, id);                      \
    begin_kernel(name, pattern##_category);                                        \
  }                                                                                \
  void end_parallel_##pattern(uint64_t id) {                                       \
    end_operation(MarkerKind::kKernel);                                            \
    pass_on(tool.end_parallel_##pattern, id);                                      \
  }
HPCPROF_KERNEL_CALLBACKS(for)
HPCPROF_KERNEL_CALLBACKS(reduce)
HPCPROF_KERNEL_CALLBACKS(scan)

void begin_fence(const char* name, uint32_t device, uint64_t* id) {
  pass_on(tool.begin_fence, name, device, id);
  begin_operation({MarkerSource::kKokkos, nullptr, name, MarkerKind::kFence}, nullptr);
}

void end_fence(uint64_t id) {
  end_operation(MarkerKind::kFence);
  pass_on(tool.end_fence, id);
}

void begin_deep_copy(Space to_space, const char* to, const void* to_address, Space from_space, const char* from,
                     const void* from_address, uint64_t bytes) {
  pass_on(tool.begin_deep_copy, to_space, to, to_address, from_space, from, from_address, bytes);
  const auto or_unlabelled = [](const char* label) { return label && *label ? label : "(no label)"; };
  char name[1024], spaces[2 * sizeof(Space) + 4];
  std::snprintf(name, sizeof name, "%.500s -> %.500s", or_unlabelled(from), or_unlabelled(to));
  std::snprintf(spaces, sizeof spaces, "%.63s -> %.63s", from_space.name, to_space.name);
  Label* label = register_label({name, sizeof name});
  begin_operation({MarkerSource::kKokkos,
                   nullptr,
                   label,
                   MarkerKind::kCopy,
                   {spaces, sizeof spaces},
                   0,
                   PayloadType::kUnsigned,
                   static_cast<int64_t>(bytes)},
                  label);
}

void end_deep_copy() {
  end_operation(MarkerKind::kCopy);
  pass_on(tool.end_deep_copy);
}

void push_profile_region(const char* name) {
  pass_on(tool.push_profile_region, name);
  push_region(name);
}

void pop_profile_region() {
  pop_region();
  pass_on(tool.pop_profile_region);
}

void profile_event(const char* name) {
  ranges::mark({MarkerSource::kKokkos, nullptr, name});
  pass_on(tool.profile_event, name);
}

// A section's id is the probe's own, since a tool need not give each a different one.
void create_profile_section(const char* name, uint32_t* id) {
  pass_on(tool.create_profile_section, name, id);
  const Section section{register_label(name), tool.create_profile_section ? *id : 0, 0};
  KeepErrno keep;
  *id = ++last_section;
  Lock lock(sections_mutex);
  if (Section* entry = sections.insert(*id, tool.create_profile_section ? SIZE_MAX : kMaxSections)) *entry = section;
}

// The section as it was. It has no name if it is not known.
Section set_key(uint32_t id, uint64_t key, bool forget = false) {
  Lock lock(sections_mutex);
  Section* found = sections.find(id);
  if (!found) return {};
  const Section before = *found;
  found->key = key;
  if (forget) sections.erase(id);
  return before;
}

void start_profile_section(uint32_t id) {
  const Section section = set_key(id, 0);
  ranges::end(section.key);
  if (section.name) {
    pass_on(tool.start_profile_section, section.their_id);
    set_key(id, ranges::start({MarkerSource::kKokkos, nullptr, section.name, MarkerKind::kRange, &section_category}));
  } else if (Thread* thread = wanted<MarkerApiRow>() ? Thread::current() : nullptr) {
    thread->ring().drop();
  }
}

void stop_profile_section(uint32_t id) {
  const Section section = set_key(id, 0);
  if (!section.name) return;
  section.key ? ranges::end(section.key) : ranges::count_unmatched_pop();
  pass_on(tool.stop_profile_section, section.their_id);
}

void destroy_profile_section(uint32_t id) {
  const Section section = set_key(id, 0, true);
  ranges::end(section.key);
  if (section.name) pass_on(tool.destroy_profile_section, section.their_id);
}

void write_memory(MemoryAction action, const Space& space, const char* label, const void* address, uint64_t bytes) {
  Thread* thread = address && wanted<MemoryAllocationRow>() ? Thread::current() : nullptr;
  if (!thread) return;
  MemoryAllocationRow row;
  row.name = text_of(*thread, 0, label);
  row.space = text_of(*thread, 1, *space.name ? Text(space.name, sizeof space.name - 1) : Text("unknown"));
  row.tid = thread->id();
  row.bytes = static_cast<int64_t>(bytes);
  row.action = action;
  row.address = reinterpret_cast<uintptr_t>(address);
  row.start = row.end = now();
  thread->write(row);
}

void allocate_data(Space space, const char* label, const void* address, uint64_t bytes) {
  write_memory(MemoryAction::kAllocate, space, label, address, bytes);
  pass_on(tool.allocate_data, space, label, address, bytes);
}

void deallocate_data(Space space, const char* label, const void* address, uint64_t bytes) {
  write_memory(MemoryAction::kFree, space, label, address, bytes);
  pass_on(tool.deallocate_data, space, label, address, bytes);
}

}  // namespace

bool is_wanted() {
  return wanted<MarkerApiRow>() || wanted<MemoryAllocationRow>() || wanted<KernelDispatchRow>() ||
         wanted<MemoryCopyRow>();
}

void* callback_before(void* theirs, std::string_view wanted_name) {
#define X(name, member, ...)                                                \
  if (wanted_name == #name) {                                               \
    tool.name = reinterpret_cast<decltype(tool.name)>(theirs);              \
    return reinterpret_cast<void*>(static_cast<decltype(tool.name)>(name)); \
  }
  HPCPROF_KOKKOS_CALLBACKS(X)
#undef X
  return nullptr;
}

}  // namespace hpcprof::kokkos
