// A stand-in for libcupti, built with NVIDIA's headers and behaving as they describe. Buffers are walked by the real
// library at REAL_CUPTI, which needs no driver for that.
//
// STANDIN_FAIL names a function that fails, STANDIN_HELD makes another tool the subscriber, and STANDIN_CUPTI_VERSION
// is the version to claim. Where a client breaks one of CUPTI's rules, the process aborts.
#include <dlfcn.h>
#include <time.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <set>

#include "cuda_driver.hpp"

namespace {

struct CallbackName {
  CUpti_CallbackDomain domain;
  uint32_t id;
  const char* name;
};

const CallbackName kNames[] = {
#include "callback_names.inc"
};

struct Buffer {
  uint8_t* bytes = nullptr;
  size_t size = 0, valid = 0;
  bool complete = true;
};

std::recursive_mutex& mutex = *new std::recursive_mutex;
using Lock = std::lock_guard<std::recursive_mutex>;

std::list<Buffer>& buffers = *new std::list<Buffer>;  // the first is being filled
auto& callbacks = *new std::set<std::pair<int, uint32_t>>;
auto& counters = *new std::set<int>;
bool kinds[CUPTI_ACTIVITY_KIND_COUNT];
CUpti_CallbackFunc subscriber;
void* subscriber_data;
CUpti_BuffersCallbackRequestFunc request;
CUpti_BuffersCallbackCompleteFunc complete;
std::atomic<CUpti_TimestampCallbackFunc> read_clock;
size_t dropped;

template <class Action>
void in_callback(Action action) {
  driver.callbacks_on_this_thread(+1);
  action();
  driver.callbacks_on_this_thread(-1);
}

void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  std::unique_lock lock(mutex);
  const CUpti_CallbackFunc function = callbacks.count({domain, id}) ? subscriber : nullptr;
  lock.unlock();
  if (function) in_callback([&] { function(subscriber_data, domain, id, data); });
}

void add_record(const void* record, size_t bytes, bool is_complete) {
  Lock lock(mutex);
  const auto kind = static_cast<const CUpti_Activity*>(record)->kind;
  if (kind != CUPTI_ACTIVITY_KIND_INVALID && !kinds[kind]) return;
  if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER &&
      !counters.count(static_cast<const CUpti_ActivityUnifiedMemoryCounter2*>(record)->counterKind)) {
    return;
  }
  if (buffers.empty() || buffers.front().valid + bytes > buffers.front().size) {
    Buffer fresh;
    size_t most_records;
    in_callback([&] { request(&fresh.bytes, &fresh.size, &most_records); });
    if (!fresh.bytes) return void(++dropped);
    if (reinterpret_cast<uintptr_t>(fresh.bytes) % ACTIVITY_RECORD_ALIGNMENT) std::abort();
    buffers.push_front(fresh);
  }
  Buffer& buffer = buffers.front();
  std::memcpy(buffer.bytes + buffer.valid, record, bytes);
  buffer.valid += bytes;
  buffer.complete &= is_complete;
}

uint64_t time_stamp() {
  if (const auto client_clock = read_clock.load()) return client_clock();
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

bool fails(const char* function) {
  driver.listener = {call_back, add_record, time_stamp};
  const char* chosen = std::getenv("STANDIN_FAIL");
  return chosen && std::strcmp(chosen, function) == 0;
}

template <class Function>
Function* real(const char* name) {
  static void* const library = dlopen(REAL_CUPTI, RTLD_LAZY | RTLD_LOCAL);
  if (!library) std::abort();
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

#define BEGIN       \
  Lock lock(mutex); \
  if (fails(__func__)) return CUPTI_ERROR_UNKNOWN
#define REAL(name) real<decltype(name)>(#name)

CUptiResult cuptiGetVersion(uint32_t* version) {
  const char* chosen = std::getenv("STANDIN_CUPTI_VERSION");
  *version = chosen ? std::atoi(chosen) : CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetLastError() { return REAL(cuptiGetLastError)(); }

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  return REAL(cuptiGetResultString)(result, text);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  static auto* const walk = REAL(cuptiActivityGetNextRecord);
  return walk(buffer, bytes, record);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data) {
  BEGIN;
  if (subscriber || std::getenv("STANDIN_HELD")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&subscriber);
  subscriber = callback;
  subscriber_data = data;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  BEGIN;
  subscriber = nullptr;
  callbacks.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  BEGIN;
  if (!handle || !subscriber || domain >= CUPTI_CB_DOMAIN_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  enable ? void(callbacks.insert({domain, id})) : void(callbacks.erase({domain, id}));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  BEGIN;
  for (const CallbackName& each : kNames) {
    if (each.domain == domain && each.id == id) return *name = each.name, CUPTI_SUCCESS;
  }
  return *name = nullptr, CUPTI_ERROR_INVALID_PARAMETER;
}

extern "C" CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* device) {
  BEGIN;
  return *device = context->device, CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) {
  BEGIN;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete) {
  BEGIN;
  if (std::getenv("STANDIN_HELD")) std::abort();  // it would take the other tool's records
  request = on_request;
  complete = on_complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc function) {
  BEGIN;
  if (!function) return CUPTI_ERROR_INVALID_PARAMETER;
  return read_clock = function, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig* config,
                                                       uint32_t count) {
  BEGIN;
  if (!driver.initialised) return CUPTI_ERROR_NOT_INITIALIZED;
  for (uint32_t at = 0; at < count; ++at) {
    if (config[at].enable) counters.insert(config[at].kind);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  BEGIN;
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL || kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
    std::abort();  // they alter the rest
  return kinds[kind] = true, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  BEGIN;
  return kinds[kind] = false, CUPTI_SUCCESS;
}

// The newest buffer goes first, so that records come out of order.
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  BEGIN;
  if (!complete) return CUPTI_ERROR_INVALID_OPERATION;
  buffers.remove_if([&](const Buffer& buffer) {
    if (!buffer.complete && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return false;
    in_callback([&] { complete(nullptr, 0, buffer.bytes, buffer.size, buffer.valid); });
    return true;
  });
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  BEGIN;
  *count = dropped;
  dropped = 0;
  return CUPTI_SUCCESS;
}

extern "C" void standin_drop(size_t count) {
  Lock lock(mutex);
  dropped += count;
}

extern "C" void standin_finalise() {
  Lock lock(mutex);
  subscriber = nullptr;
  std::memset(kinds, 0, sizeof kinds);
}
