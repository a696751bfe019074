// Plays the CUDA runtime and the GPU for a test program: it reports calls to CUPTI, and makes their records from the
// newest structures in NVIDIA's headers, which newest_records.inc names.
#pragma once

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "cuda_driver.hpp"
#include "newest_records.inc"

#define RUNTIME(name) CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name
#define DRIVER(name) CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name

inline std::atomic<uint32_t> last_correlation;

inline uint64_t gpu_time() { return driver.listener.time ? driver.listener.time() : 0; }

inline void notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (driver.listener.callback) driver.listener.callback(domain, id, data);
}

// Lasts as long as the call.
class Call {
 public:
  Call(CUpti_CallbackDomain domain, CUpti_CallbackId id, uint32_t shared_correlation = 0)
      : correlation(shared_correlation ? shared_correlation : ++last_correlation), domain_(domain), id_(id) {
    report(CUPTI_API_ENTER);
  }
  ~Call() { report(CUPTI_API_EXIT); }

  const uint32_t correlation;

 private:
  void report(CUpti_ApiCallbackSite site) {
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data{};
    data.callbackSite = site;
    data.functionReturnValue = site == CUPTI_API_EXIT ? &result : nullptr;
    data.correlationData = &user_data_;
    data.correlationId = correlation;
    notify(domain_, id_, &data);
  }

  CUpti_CallbackDomain domain_;
  CUpti_CallbackId id_;
  uint64_t user_data_ = 0;
};

// Any field that is left unset has a value that no test expects.
template <class Record>
Record blank(CUpti_ActivityKind kind) {
  Record record;
  std::memset(&record, 0x5a, sizeof record);
  record.kind = kind;
  return record;
}

template <class Record>
Record work(CUpti_ActivityKind kind, uint32_t correlation, uint64_t nanoseconds, uint32_t device = 0) {
  auto record = blank<Record>(kind);
  record.start = gpu_time();
  record.end = record.start + nanoseconds;
  record.deviceId = device;
  record.streamId = 7;
  record.correlationId = correlation;
  record.graphId = 0;
  return record;
}

template <class Record>
void emit(const Record& record, bool complete = true) {
  if (driver.listener.record) driver.listener.record(&record, sizeof record, complete);
}

inline Kernel kernel(const char* name, uint32_t correlation, uint32_t device = 0) {
  auto record = work<Kernel>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, correlation, 1500, device);
  record.name = name;
  record.gridX = 1 << 30, record.gridY = 3, record.gridZ = 2;
  record.blockX = 64, record.blockY = 4, record.blockZ = 1;
  return record;
}

inline void launch(const char* name) {
  const Call call(RUNTIME(cudaLaunchKernel_v7000));
  const Call inner(DRIVER(cuLaunchKernel), call.correlation);
  emit(kernel(name, call.correlation));
}

// As in a program's first call to the runtime, whose beginning no tool can have seen.
inline void initialise() {
  const Call call(RUNTIME(cudaFree_v3020));
  cuInit(0);
  static CUctx_st context{0};
  CUpti_ResourceData data{};
  data.context = &context;
  notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &data);
}
