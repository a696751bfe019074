// The devices that the process uses, numbered in the order in which it first does.
#pragma once

#include "probes/opencl/device_clock.hpp"
#include "probes/opencl/library.hpp"

namespace hpcprof::opencl {

struct DeviceState {
  int32_t number;
  bool shares_host_memory;
  DeviceClock clock;  // under StateLock
};

// Describes the device to the recorder the first time. Lasts as long as the process. Null without memory.
DeviceState* find_device(Thread& thread, Device device);

// -1 for a context of several devices, where the runtime chooses which of them hold an object.
int32_t device_number(Thread& thread, Context context);

void forget_devices();

}  // namespace hpcprof::opencl
