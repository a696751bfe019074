// A stand-in for libcuda.so.1, with two GPUs. Like the real one, it loads a tool in the first cuInit.
#include "cuda_driver.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

Driver driver;

int Driver::callbacks_on_this_thread(int change) {
  static thread_local int depth;
  return depth += change;
}

namespace {

// CUPTI forbids calls to CUDA from its callbacks, and reports a tool's other calls like anyone's.
CUresult query(CUpti_CallbackId id, int ordinal) {
  if (driver.callbacks_on_this_thread()) std::abort();
  for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    CUpti_CallbackData data{};
    data.callbackSite = site;
    if (driver.listener.callback) driver.listener.callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  }
  if (!driver.initialised) return CUDA_ERROR_NOT_INITIALIZED;
  return ordinal == 0 || ordinal == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace

CUresult cuInit(unsigned) {
  static std::once_flag once;
  std::call_once(once, [] {
    const char* path = std::getenv("CUDA_INJECTION64_PATH");
    void* tool = path ? dlopen(path, RTLD_NOW) : nullptr;
    auto* entry = reinterpret_cast<int (*)()>(tool ? dlsym(tool, "InitializeInjection") : nullptr);
    if (entry && !entry()) std::abort();
    driver.initialised = true;
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("STANDIN_DRIVER_VERSION");
  *version = chosen ? std::atoi(chosen) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 2;
  return query(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, 0);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return query(CUPTI_DRIVER_TRACE_CBID_cuDeviceGet, ordinal);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  std::snprintf(name, length, "Stand-in GPU %d", device);
  return query(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetName, device);
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  std::snprintf(text, length, "0000:%02X:00.0", 0xC1 + device);
  return query(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetPCIBusId, device);
}
