#include "probes/opencl/devices.hpp"

#include <cstdio>

namespace hpcprof::opencl {
namespace {

constexpr size_t kMaxDevices = 4096;

HashMap<DeviceState*> devices;

struct Text {
  char characters[256];
  const char* get() {
    characters[sizeof characters - 1] = '\0';
    return characters;
  }
};

void describe(Thread& thread, Device device, int32_t number) {
  char text[2 * sizeof(Text) + 8] = "";
  PciAddress pci;
  if (library.clGetDeviceInfo(device, kDevicePciAddress, sizeof pci, &pci, nullptr) == kSuccess) {
    std::snprintf(text, sizeof text, "%04x:%02x:%02x.%x", pci.domain, pci.bus, pci.device, pci.function);
  }
  Text name = query<Text>(library.clGetDeviceInfo, device, kDeviceName);
  DevicesRow row;
  row.device = number;
  row.name = thread.text(0, name.get(), Priority::kDescription);
  row.api = thread.text(1, "opencl", Priority::kDescription);
  row.bus_id = thread.text(2, text, Priority::kDescription);
  thread.write(row);

  if (const auto platform = query<Platform>(library.clGetDeviceInfo, device, kDevicePlatform)) {
    std::snprintf(text, sizeof text, "%s (%s)", query<Text>(library.clGetPlatformInfo, platform, kPlatformName).get(),
                  query<Text>(library.clGetPlatformInfo, platform, kPlatformVersion).get());
    thread.note("library.opencl", text);
  }
}

}  // namespace

DeviceState* find_device(Thread& thread, Device device) {
  if (!device) return nullptr;
  {
    StateLock lock;
    if (DeviceState** known = devices.find(key_of(device))) return *known;
  }
  const bool shares_host_memory = query<Uint>(library.clGetDeviceInfo, device, kDeviceUnifiedMemory);
  DeviceState* state;
  {
    StateLock lock;
    if (DeviceState** known = devices.find(key_of(device))) return *known;
    state = static_cast<DeviceState*>(std::malloc(sizeof(DeviceState)));
    DeviceState** entry = state ? devices.insert(key_of(device), kMaxDevices) : nullptr;
    if (!entry) {
      std::free(state);
      return nullptr;
    }
    *state = {static_cast<int32_t>(devices.size() - 1), shares_host_memory, {}};
    *entry = state;
  }
  describe(thread, device, state->number);
  return state;
}

int32_t device_number(Thread& thread, Context context) {
  Size bytes = 0;
  library.clGetContextInfo(context, kContextDevices, 0, nullptr, &bytes);
  if (bytes != sizeof(Device)) return -1;
  const DeviceState* state = find_device(thread, query<Device>(library.clGetContextInfo, context, kContextDevices));
  return state ? state->number : -1;
}

void forget_devices() { devices.release(); }

}  // namespace hpcprof::opencl
