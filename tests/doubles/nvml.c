// A stand-in for libnvidia-ml.so.1, built with NVIDIA's header. A GPU's bus number says how it behaves.
#include <nvml.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kNoPowerSensor = 0xe0, kAbsent, kLost, kHangs, kCrashes };

static int initialized;

static unsigned bus_of(nvmlDevice_t device) { return (unsigned)(uintptr_t)device; }

static void log_call(const char* text) {
  FILE* file = getenv("NVML_DOUBLE_LOG") ? fopen(getenv("NVML_DOUBLE_LOG"), "a") : NULL;
  if (!file) return;
  fprintf(file, "%d %s\n", getpid(), text);
  fclose(file);
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  log_call("init");
  initialized = flags == 0 && !getenv("NVML_DOUBLE_NO_DRIVER");
  return initialized ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char* version, unsigned length) {
  snprintf(version, length, "13.580.1");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* device) {
  unsigned domain, bus, slot, function;
  log_call(bus_id);
  if (!initialized) return NVML_ERROR_UNINITIALIZED;
  if (sscanf(bus_id, "%x:%x:%x.%x", &domain, &bus, &slot, &function) != 4) return NVML_ERROR_INVALID_ARGUMENT;
  *device = (nvmlDevice_t)(uintptr_t)bus;
  return bus == kAbsent ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* mhz) {
  while (bus_of(device) == kHangs) pause();
  if (bus_of(device) == kCrashes) raise(SIGKILL);
  *mhz = type == NVML_CLOCK_SM ? 1000 + bus_of(device) : 5;
  return bus_of(device) == kLost ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  *milliwatts = 350500;
  return bus_of(device) == kNoPowerSensor ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* celsius) {
  *celsius = 61;
  return device && sensor == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
#else
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* query) {
  if (query->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  query->temperature = 61;
  return device && query->sensorType == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
#endif
