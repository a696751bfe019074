// Preloaded, makes the real device look like a card: memory of its own, a bus address, and a clock of its own that runs
// at CLOCK_RATE times the true one. With a rate of 0 it has no times at all.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "opencl_common.h"

#define NEXT(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* size_out) {
  if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) return *(cl_bool*)value = CL_FALSE, CL_SUCCESS;
  if (name != CL_DEVICE_PCI_BUS_INFO_KHR) return NEXT(clGetDeviceInfo)(device, name, size, value, size_out);
  *(cl_device_pci_bus_info_khr*)value = (cl_device_pci_bus_info_khr){1, 0xc1, 2, 3};
  return CL_SUCCESS;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void* value, size_t* size_out) {
  const long double rate = getenv("CLOCK_RATE") ? strtold(getenv("CLOCK_RATE"), NULL) : 1;
  if (rate == 0) return CL_PROFILING_INFO_NOT_AVAILABLE;
  const cl_int status = NEXT(clGetEventProfilingInfo)(event, name, size, value, size_out);
  if (status == CL_SUCCESS) *(cl_ulong*)value = (cl_ulong)(*(cl_ulong*)value * rate) + (1ull << 63);
  return status;
}
