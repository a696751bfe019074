#include "probes/rocm/memory.hpp"

#include "probes/rocm/calls.hpp"
#include "probes/rocm/devices.hpp"
#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

constexpr size_t kMaxAllocations = 1 << 20;

struct Allocation {
  int64_t bytes;
  int32_t device;
};

HashMap<Allocation> allocations;  // the SDK gives a free nothing but its address

void write(Thread& thread, const Event& event, MemoryAction action, Allocation allocation, int64_t start) {
  const Origin& origin = current_origin();
  MemoryAllocationRow row;
  row.start = start;
  row.end = now();
  row.name = thread.name(origin.name ? *origin.name : event.operation.name);
  row.tid = thread.id();
  row.device = allocation.device;
  row.correlation = origin.correlation;
  row.bytes = allocation.bytes;
  row.action = action;
  row.address = event.data<AllocationData>().address;
  thread.write(row);
}

void allocated(Thread& thread, const Event& event) {
  const auto& data = event.data<AllocationData>();
  if (!data.address) return;  // it failed
  const Allocation allocation{static_cast<int64_t>(data.bytes), device_of(thread, data.agent)};
  write(thread, event, MemoryAction::kAllocate, allocation, static_cast<int64_t>(event.kept));
  Lock lock(state_mutex());
  if (Allocation* entry = allocations.insert(data.address, kMaxAllocations)) {
    *entry = allocation;
  } else {
    thread.ring().drop();  // its free
  }
}

bool take(uint64_t address, Allocation& allocation) {
  Lock lock(state_mutex());
  const Allocation* found = allocations.find(address);
  if (!found) return false;
  allocation = *found;
  allocations.erase(address);
  return true;
}

void on_memory(Thread& thread, const Event& event) {
  if (event.number == kAllocate || event.number == kAllocateVirtual) {
    if (event.phase == kEnter) event.kept = static_cast<uint64_t>(now());
    if (event.phase == kExit) allocated(thread, event);
  } else if (event.phase == kEnter && (event.number == kFree || event.number == kFreeVirtual)) {
    // On entry, because by the time it returns another thread may have been given the address.
    Allocation allocation;
    if (take(event.data<AllocationData>().address, allocation)) {
      write(thread, event, MemoryAction::kFree, allocation, now());
    }
  }
}

bool choose(std::string_view, uint8_t&) { return wanted<MemoryAllocationRow>(); }

}  // namespace

void trace_memory() {
  pthread_atfork(nullptr, nullptr, [] { allocations.release(); });
  subscribe(kMemoryAllocation, "GPU allocations", choose, on_memory);
}

}  // namespace hpcprof::rocm
