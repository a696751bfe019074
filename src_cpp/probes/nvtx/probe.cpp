// The entry point, and the functions that it puts in NVTX's tables.
#include "probes/nvtx/probe.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "probes/nccl/own_ranges.hpp"
#include "probes/nvtx/described.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/ranges.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::nvtx {
namespace {

// The name of such an event is somewhere in a structure of the program's own design.
Label structured{{"(structured payload)"}, true};

template <class Message>
void mark(Label* domain, Message message) {
  ranges::mark(Described(domain, message));
}
template <class Message>
int push(Label* domain, Message message) {
  return ranges::push(Described(domain, message));
}
template <class Message>
uint64_t start(Label* domain, Message message) {
  return ranges::start(Described(domain, message));
}
int pop(Label* domain) { return ranges::pop(MarkerSource::kNvtx, domain); }
using ranges::end;

void MarkEx(const Attributes* attributes) { mark(nullptr, attributes); }
void MarkA(const char* text) { mark(nullptr, text); }
void MarkW(const wchar_t* text) { mark(nullptr, text); }
uint64_t RangeStartEx(const Attributes* attributes) { return start(nullptr, attributes); }
uint64_t RangeStartA(const char* text) { return start(nullptr, text); }
uint64_t RangeStartW(const wchar_t* text) { return start(nullptr, text); }
void RangeEnd(uint64_t id) { end(id); }
int RangePushEx(const Attributes* attributes) { return push(nullptr, attributes); }
int RangePushA(const char* text) { return push(nullptr, text); }
int RangePushW(const wchar_t* text) { return push(nullptr, text); }
int RangePop() { return pop(nullptr); }

void DomainMarkEx(Label* domain, const Attributes* attributes) { mark(domain, attributes); }
uint64_t DomainRangeStartEx(Label* domain, const Attributes* attributes) { return start(domain, attributes); }
void DomainRangeEnd(Label*, uint64_t id) { end(id); }

// NCCL's ranges are its calls, not the user's markers.
bool is_nccl(const Label* domain) { return domain && std::strcmp(domain->name.text, nccl::kDomain) == 0; }

int DomainRangePushEx(Label* domain, const Attributes* attributes) {
  return is_nccl(domain) ? nccl::push_range(attributes) : push(domain, attributes);
}
int DomainRangePop(Label* domain) { return is_nccl(domain) ? nccl::pop_range(nullptr) : pop(domain); }
int RangePopPayload(Label* domain, const Payload* payloads, size_t count) {
  return is_nccl(domain) ? nccl::pop_range(count ? payloads : nullptr) : pop(domain);
}
void MarkPayload(Label* domain, const Payload*, size_t) {
  if (!is_nccl(domain)) mark(domain, &structured);
}
int RangePushPayload(Label* domain, const Payload*, size_t) { return is_nccl(domain) ? -1 : push(domain, &structured); }
uint64_t RangeStartPayload(Label* domain, const Payload*, size_t) {
  return is_nccl(domain) ? 0 : start(domain, &structured);
}
void RangeEndPayload(Label*, uint64_t id, const Payload*, size_t) { end(id); }

Label* DomainRegisterStringA(Label*, const char* text) { return register_label(text); }
Label* DomainRegisterStringW(Label*, const wchar_t* text) { return register_label(text); }
Label* DomainCreateA(const char* name) { return create_domain(name); }
Label* DomainCreateW(const wchar_t* name) { return create_domain(name); }
void DomainDestroy(Label* domain) { destroy_domain(domain); }

void NameCategoryA(uint32_t number, const char* name) { name_category(nullptr, number, name); }
void NameCategoryW(uint32_t number, const wchar_t* name) { name_category(nullptr, number, name); }
void DomainNameCategoryA(Label* domain, uint32_t number, const char* name) { name_category(domain, number, name); }
void DomainNameCategoryW(Label* domain, uint32_t number, const wchar_t* name) { name_category(domain, number, name); }

void name_this_thread(Text name) {
  if (Thread* thread = Thread::current()) ranges::give_name(Named::kThread, thread->id(), name);
}

// NVTX asks for the kernel's id, but many programs pass what fits of pthread_self().
void name_thread(uint32_t id, Text name) {
  id == static_cast<uint32_t>(pthread_self()) ? name_this_thread(name) : ranges::give_name(Named::kThread, id, name);
}
void NameOsThreadA(uint32_t id, const char* name) { name_thread(id, name); }
void NameOsThreadW(uint32_t id, const wchar_t* name) { name_thread(id, name); }

// The handle only has to be fit for nvtxDomainResourceDestroy, which does nothing.
void* DomainResourceCreate(Label*, Resource* resource) {
  if (!resource || resource->size < sizeof *resource) return nullptr;
  if (resource->type == kNativeThread) name_thread(static_cast<uint32_t>(resource->id), message_in(resource));
  if (resource->type == kPosixThread && resource->id == pthread_self()) name_this_thread(message_in(resource));
  return resource;
}

template <class Letter>
void name_device(uint32_t device, const Letter* name) {
  ranges::give_name(Named::kDevice, device, name);
}
template <class Letter>
void name_stream(uintptr_t stream, const Letter* name) {
  ranges::give_name(Named::kStream, stream, name);
}
constexpr auto NameCuDeviceA = name_device<char>, NameCudaDeviceA = NameCuDeviceA;
constexpr auto NameCuDeviceW = name_device<wchar_t>, NameCudaDeviceW = NameCuDeviceW;
constexpr auto NameCuStreamA = name_stream<char>, NameCudaStreamA = NameCuStreamA;
constexpr auto NameCuStreamW = name_stream<wchar_t>, NameCudaStreamW = NameCuStreamW;

struct Entry {
  unsigned index;
  Function function;
};

// NVTX turns the entries that are left alone into calls that do nothing.
bool fill(const Callbacks& callbacks, Module module, std::initializer_list<Entry> entries) {
  Function** table = nullptr;
  unsigned count = 0;
  if (!callbacks.get_functions(module, &table, &count) || !table) return false;
  for (const Entry& entry : entries) {
    if (entry.index < count && table[entry.index]) *table[entry.index] = entry.function;
  }
  return true;
}

}  // namespace

void install() {
  const char* path = std::getenv(kInjectionVariable);
  if (path && *path && !is_this_library(path)) {
    report("NVTX markers are not recorded: %s names another tool (%.400s). Unset it to record them.",
           kInjectionVariable, path);
  }
}

// Every library that includes NVTX has tables of its own and calls this, perhaps before install() has run.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(GetExportTable get_export_table) {
  const auto* callbacks = static_cast<const Callbacks*>(get_export_table(kCallbacksTable));
  if (!callbacks || callbacks->size < sizeof *callbacks) return 0;
#define X(name, index) {index, reinterpret_cast<Function>(name)},
  const bool filled = fill(*callbacks, kCore, {HPCPROF_NVTX_CORE(X)});
  fill(*callbacks, kCore2, {HPCPROF_NVTX_CORE2(X)});
  fill(*callbacks, kCuda, {HPCPROF_NVTX_CUDA(X)});
  fill(*callbacks, kCudart, {HPCPROF_NVTX_CUDART(X)});
#undef X
  return filled;
}

// The same for each extension that a library uses.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(const Extension* extension) {
  if (extension->size >= sizeof *extension && extension->module == kPayloadModule &&
      extension->layout >= kFirstPayloadLayout && extension->layout >> 8 == kFirstPayloadLayout >> 8 &&
      extension->segment_count) {
    Segment& segment = *extension->segments;
#define X(name, index) \
  if (index < segment.slot_count) segment.slots[index] = reinterpret_cast<intptr_t>(name);
    HPCPROF_NVTX_PAYLOAD(X)
#undef X
  }
  return 1;
}

}  // namespace hpcprof::nvtx
