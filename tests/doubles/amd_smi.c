// A stand-in for ROCm 7.0's libamd_smi.so, called through AMD's own binding. A GPU's bus number says what it is.
#include <stdint.h>

enum { kMi300 = 0xc1, kMi250, kBusy };
enum { kSuccess = 0, kInvalid = 1, kNotSupported = 2, kStatusBusy = 30, kNotFound = 31 };
enum { kEdge, kHotSpot };
enum { kUnknown = 0xffff };

struct Version {
  uint32_t major, minor, release;
  const char* build;
};

struct Power {
  uint64_t socket;
  uint32_t current, average;
};

int amdsmi_init(uint64_t flags) { return flags == 2 ? kSuccess : kInvalid; }

int amdsmi_get_lib_version(struct Version* version) {
  *version = (struct Version){26, 0, 2, "26.0.2"};
  return kSuccess;
}

int amdsmi_get_processor_handle_from_bdf(uint64_t bdf, uintptr_t* handle) {
  *handle = bdf >> 8 & 0xff;
  return *handle >= kMi300 && *handle <= kBusy ? kSuccess : kNotFound;
}

int amdsmi_get_clock_info(uintptr_t gpu, int type, uint32_t* mhz) {
  *mhz = type != 0 ? 5 : gpu == kMi300 ? 2100 : 1700;
  return gpu == kBusy ? kStatusBusy : kSuccess;
}

int amdsmi_get_power_info(uintptr_t gpu, struct Power* watts) {
  watts->current = gpu == kMi300 ? 640 : kUnknown;
  watts->average = gpu == kMi300 ? kUnknown : 410;
  return kSuccess;
}

int amdsmi_get_temp_metric(uintptr_t gpu, int place, int metric, int64_t* celsius) {
  *celsius = place == kHotSpot ? 78 : 55;
  return metric == 0 && place == (gpu == kMi300 ? kHotSpot : kEdge) ? kSuccess : kNotSupported;
}
