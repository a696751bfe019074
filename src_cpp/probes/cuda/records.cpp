#include "probes/cuda/records.hpp"

#include "probes/cuda/correlations.hpp"
#include "probes/cuda/devices.hpp"
#include "probes/cuda/library.hpp"
#include "runtime/containers.hpp"

namespace hpcprof::cuda {
namespace {

constexpr size_t kMaxAllocations = 1024 * 1024;
constexpr int64_t kClockSlackNs = 10 * kSecond;
constexpr uint32_t kKernelNameScratch = kScratchSlots - 1;

struct Transfer {
  Name name;
  Direction direction;
};

// By CopyKind. An array is memory of the device.
Transfer copies[] = {
    {{"Memcpy"}, Direction::kUnknown},
    {{"Memcpy HtoD"}, Direction::kHostToDevice},
    {{"Memcpy DtoH"}, Direction::kDeviceToHost},
    {{"Memcpy HtoA"}, Direction::kHostToDevice},
    {{"Memcpy AtoH"}, Direction::kDeviceToHost},
    {{"Memcpy AtoA"}, Direction::kDeviceToDevice},
    {{"Memcpy AtoD"}, Direction::kDeviceToDevice},
    {{"Memcpy DtoA"}, Direction::kDeviceToDevice},
    {{"Memcpy DtoD"}, Direction::kDeviceToDevice},
    {{"Memcpy HtoH"}, Direction::kHostToHost},
    {{"Memcpy PtoP"}, Direction::kPeerToPeer},
};
Transfer fill{{"Memset"}, Direction::kFill};
Transfer migration_in{{"Unified memory HtoD"}, Direction::kHostToDevice};
Transfer migration_out{{"Unified memory DtoH"}, Direction::kDeviceToHost};
Transfer migration_across{{"Unified memory DtoD"}, Direction::kPeerToPeer};

// By MemoryKind.
Name memories[] = {{"memory"},        {"pageable host memory"}, {"pinned host memory"},
                   {"device memory"}, {"array memory"},         {"managed memory"}};
Name pool_memory{"pool memory"};

struct Overhead {
  OverheadKind kind;
  Name name;
};

Overhead overheads[] = {
    {kCompiler, {"Overhead: driver compiler"}},
    {kBufferFlush, {"Overhead: CUPTI buffer flush"}},
    {kInstrumentation, {"Overhead: CUPTI instrumentation"}},
    {kResources, {"Overhead: CUPTI resources"}},
    {kModuleLoading, {"Overhead: module loading"}},
    {kFunctionLoading, {"Overhead: function loading"}},
    {kCommandBufferFull, {"Overhead: command buffer full"}},
    {kBufferRequest, {"Overhead: CUPTI buffer request"}},
    {kMigrationSetup, {"Overhead: CUPTI unified memory setup"}},
};
Name other_overhead{"Overhead: other"};

struct Allocation {
  int64_t bytes;
  int32_t device;
  Name* name;
};

Mutex allocations_mutex;
HashMap<Allocation> allocations;
int64_t first_ns;
std::atomic<bool> any_kernel;

// Buffers of different threads come in any order, so a free may come before its allocation, or after the next one at
// its address. Then it has only its own word.
void match(uint64_t address, MemoryOperation operation, Allocation& allocation) {
  Lock lock(allocations_mutex);
  if (operation == kAllocation) {
    if (Allocation* entry = allocations.insert(address, kMaxAllocations)) *entry = allocation;
  } else if (Allocation* entry = allocations.find(address)) {
    if (allocation.bytes && allocation.bytes != entry->bytes) return;
    allocation = *entry;
    allocations.erase(address);
  }
}

HostMemory host_memory_of(const CopyRecord& copy) {
  const auto either = [&](MemoryKind kind) { return copy.source_kind == kind || copy.destination_kind == kind; };
  return either(kPageable) ? HostMemory::kPageable : either(kPinned) ? HostMemory::kPinned : HostMemory::kUnknown;
}

// For the records of one buffer.
class Writer {
 public:
  explicit Writer(Thread& thread) : thread_(thread), last_ns_(node_ns()), wall_offset_(wall_ns() - last_ns_) {}

  void write(const Record* record) {
    switch (record->kind) {
      case kKernel:
        return kernel(*reinterpret_cast<const KernelRecord*>(record));
      case kCopy: {
        const auto& copy = *reinterpret_cast<const CopyRecord*>(record);
        return transfer(copy, copies[copy.copy_kind <= kPtoP ? copy.copy_kind : 0], host_memory_of(copy));
      }
      case kFill:
        return transfer(*reinterpret_cast<const CopyRecord*>(record), fill);
      case kPeerCopy:
        return transfer(*reinterpret_cast<const PeerCopyRecord*>(record), copies[kPtoP]);
      case kMigration:
        return migration(*reinterpret_cast<const MigrationRecord*>(record));
      case kMemory:
        return memory(*reinterpret_cast<const MemoryRecord*>(record));
      case kOverhead:
        return overhead(*reinterpret_cast<const OverheadRecord*>(record));
    }
  }

 private:
  // Work that had not ended, or that CUPTI had no room to time, has zeros. It is counted as dropped, as is any other
  // time at which this process cannot have been running.
  template <class Row>
  bool set_times(Row& row, uint64_t start, uint64_t end) {
    for (const int64_t offset : {int64_t{0}, wall_offset_}) {
      row.start = static_cast<int64_t>(start - static_cast<uint64_t>(offset));
      row.end = static_cast<int64_t>(end - static_cast<uint64_t>(offset));
      const bool possible = row.start >= first_ns - kClockSlackNs && row.end <= last_ns_ + kClockSlackNs;
      if (start && row.start <= row.end && possible) return true;
    }
    return thread_.ring().drop();
  }

  void kernel(const KernelRecord& record) {
    if (!saw_a_kernel()) any_kernel = true;
    KernelDispatchRow row;
    if (!set_times(row, record.start, record.end)) return;
    if (record.name != kernel_name_ || kernel_slot_ == kLostSlot) {  // the records of one kernel share their name
      kernel_name_ = record.name;
      kernel_slot_ = thread_.text(kKernelNameScratch, record.name ? record.name : "");
    }
    const Origin origin = origin_of(record.correlation);
    const auto items = [&](int axis) { return static_cast<uint64_t>(int64_t{record.grid[axis]} * record.block[axis]); };
    row.name = kernel_slot_;
    row.device = use_device(record.device);
    row.stream = record.stream;
    row.correlation = origin.correlation;
    row.graph = record.graph;
    row.grid_x = items(0);
    row.grid_y = items(1);
    row.grid_z = items(2);
    row.block_x = static_cast<uint32_t>(record.block[0]);
    row.block_y = static_cast<uint32_t>(record.block[1]);
    row.block_z = static_cast<uint32_t>(record.block[2]);
    write_work(thread_, row, origin.context);
  }

  template <class Copy>
  void transfer(const Copy& record, Transfer& transfer, HostMemory host_memory = HostMemory::kUnknown) {
    MemoryCopyRow row;
    if (!set_times(row, record.start, record.end)) return;
    row.name = thread_.name(transfer.name);
    row.device = use_device(record.device);
    row.stream = record.stream;
    Origin origin = origin_of(record.correlation);
    if (!record.correlation)
      origin.context.paused = row.start >= window::closed_since(TimeUnit::kNodeNs);  // no call began it
    row.correlation = origin.correlation;
    row.bytes = static_cast<int64_t>(record.bytes);
    row.direction = transfer.direction;
    row.host_memory = host_memory;
    write_work(thread_, row, origin.context);
  }

  void migration(const MigrationRecord& record) {
    CopyRecord copy{};
    copy.bytes = record.bytes;
    copy.start = record.start;
    copy.end = record.end;
    copy.device = record.migration_kind == kMigrationHtoD ? record.destination : record.source;
    if (record.migration_kind == kMigrationHtoD) transfer(copy, migration_in);
    if (record.migration_kind == kMigrationDtoH) transfer(copy, migration_out);
    if (record.migration_kind == kMigrationDtoD) transfer(copy, migration_across);
  }

  void memory(const MemoryRecord& record) {
    // A module's variables are nothing that the program could free.
    if (record.memory_kind == kDeviceStatic || record.memory_kind == kManagedStatic) return;
    if (record.operation != kAllocation && record.operation != kRelease) return;
    if (!record.address && !record.bytes) return;  // cudaFree(0)
    MemoryAllocationRow row;
    if (!set_times(row, record.time, record.time)) return;
    const bool on_host = record.memory_kind == kPageable || record.memory_kind == kPinned;
    Name& name = record.is_async ? pool_memory : memories[record.memory_kind <= kManaged ? +record.memory_kind : 0];
    Allocation allocation{static_cast<int64_t>(record.bytes), on_host ? -1 : use_device(record.device), &name};
    match(record.address, record.operation, allocation);
    row.name = thread_.name(*allocation.name);
    row.device = allocation.device;
    row.correlation = origin_of(record.correlation).correlation;
    row.bytes = allocation.bytes;
    row.action = record.operation == kAllocation ? MemoryAction::kAllocate : MemoryAction::kFree;
    row.address = record.address;
    thread_.write(row, TimeUnit::kNodeNs);
  }

  void overhead(const OverheadRecord& record) {
    if (record.overhead_kind == kCommandBufferFull && library.version >= kFirstVersionWithOverheadData) {
      std::free(record.data);  // CUPTI leaves that to its client
    }
    CudaApiRow row;
    if (!set_times(row, record.start, record.end)) return;
    Name* name = &other_overhead;
    for (Overhead& each : overheads) {
      if (each.kind == record.overhead_kind) name = &each.name;
    }
    row.name = thread_.name(*name);
    row.tid = record.object_kind == kThreadObject ? static_cast<int32_t>(record.thread) : 0;
    thread_.write(row, TimeUnit::kNodeNs);
  }

  Thread& thread_;
  const int64_t last_ns_, wall_offset_;
  const char* kernel_name_ = nullptr;
  uint32_t kernel_slot_ = kEmptySlot;
};

}  // namespace

void start_records() { first_ns = node_ns(); }

void write_records(Thread& thread, uint8_t* buffer, size_t bytes) {
  Writer writer(thread);
  Record* record = nullptr;
  Result result;
  while ((result = library.cuptiActivityGetNextRecord(buffer, bytes, &record)) == kSuccess) writer.write(record);
  if (result != kNoMoreRecords) thread.ring().drop();  // one that is incomplete, and hides any after it
}

bool saw_a_kernel() { return any_kernel.load(std::memory_order_relaxed); }

}  // namespace hpcprof::cuda
