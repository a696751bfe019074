#include "probes/cuda/devices.hpp"

#include <cctype>

#include "probes/cuda/library.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::cuda {
namespace {

constexpr uint32_t kMaxDevices = 256;

std::atomic<bool> used[kMaxDevices], any_used;
bool described[kMaxDevices];

void describe(Thread& thread, int ordinal) {
  char name[256] = "", bus_id[32] = "";
  int device = 0;
  if (library.cuDeviceGet && library.cuDeviceGet(&device, ordinal) == kSuccess) {
    if (library.cuDeviceGetName && library.cuDeviceGetName(name, sizeof name - 1, device) != kSuccess) *name = '\0';
    if (library.cuDeviceGetPCIBusId && library.cuDeviceGetPCIBusId(bus_id, sizeof bus_id - 1, device) != kSuccess) {
      *bus_id = '\0';
    }
  }
  for (char& letter : bus_id) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  DevicesRow row;
  row.device = ordinal;
  row.name = thread.text(0, name, Priority::kDescription);
  row.api = thread.text(1, "cuda", Priority::kDescription);
  row.bus_id = thread.text(2, bus_id, Priority::kDescription);
  thread.write(row);
}

}  // namespace

int32_t use_device(uint32_t ordinal) {
  if (ordinal >= kMaxDevices) return -1;
  if (!used[ordinal].load(std::memory_order_relaxed)) used[ordinal] = any_used = true;
  return static_cast<int32_t>(ordinal);
}

bool uses_a_device() { return any_used; }

void describe_devices() {
  for (uint32_t ordinal = 0; ordinal < kMaxDevices; ++ordinal) {
    if (Thread* thread = used[ordinal] && !described[ordinal] ? Thread::current() : nullptr) {
      describe(*thread, static_cast<int>(ordinal));
      described[ordinal] = true;
    }
  }
}

}  // namespace hpcprof::cuda
