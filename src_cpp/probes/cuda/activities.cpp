#include "probes/cuda/activities.hpp"

#include <sys/mman.h>

#include "probes/cuda/library.hpp"
#include "probes/cuda/records.hpp"
#include "runtime/containers.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::cuda {
namespace {

// The small end of what NVIDIA advises, since one running kernel holds back its whole buffer.
constexpr size_t kBufferBytes = 1024 * 1024;
constexpr size_t kMaxBuffers = 256;

Mutex pool_mutex;
uint8_t* spare[kMaxBuffers];
size_t spare_count, made_count;

std::atomic<uint64_t> lent, returned;
std::atomic<uint64_t> enabled_kinds;
std::atomic<bool> default_clock, disowned, tried_migrations;

uint64_t read_clock() { return static_cast<uint64_t>(default_clock ? wall_ns() : node_ns()); }

uint8_t* take_from_pool() {
  Lock lock(pool_mutex);
  if (spare_count) return spare[--spare_count];
  if (made_count == kMaxBuffers) return nullptr;
  void* memory = mmap(nullptr, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  ++made_count;
  return static_cast<uint8_t*>(memory);
}

// Without a buffer CUPTI drops records, and counts them.
void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  KeepErrno keep;
  *buffer = disowned ? nullptr : take_from_pool();
  *bytes = *buffer ? kBufferBytes : 0;
  *most_records = 0;
  if (*buffer) ++lent;
}

void count_dropped() {
  size_t dropped = 0;  // since the last time that it was asked
  if (library.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped) != kSuccess || !dropped) return;
  if (Thread* thread = Thread::current()) thread->ring().drop(dropped);
}

void receive_buffer(void*, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  if (disowned || !buffer) return;
  KeepErrno keep;
  if (Thread* thread = valid_bytes ? Thread::current() : nullptr) write_records(*thread, buffer, valid_bytes);
  count_dropped();
  ++returned;
  Lock lock(pool_mutex);
  if (spare_count < made_count) spare[spare_count++] = buffer;
}

void enable(Kind kind, const char* what) {
  if (const Result result = library.cuptiActivityEnable(kind); result != kSuccess) {
    tell("CUDA %s are not recorded: CUPTI answered %s.", what, name_of(result));
  } else {
    enabled_kinds |= uint64_t{1} << kind;
  }
}

bool is_enabled(uint32_t kind) { return enabled_kinds >> kind & 1; }

}  // namespace

Result enable_activities() {
  start_records();
  default_clock = tried_migrations = false;
  enabled_kinds = 0;
  // Should this fail, records come on the wall clock, and are converted.
  library.cuptiActivityRegisterTimestampCallback(read_clock);
  if (const Result result = library.cuptiActivityRegisterCallbacks(lend_buffer, receive_buffer)) return result;
  if (wanted<CudaApiRow>(kEverything)) {
    library.cuptiSetThreadIdType(kSystemThreadIds);
    enable(kOverhead, "overheads");
  }
  if (wanted<KernelDispatchRow>()) enable(kKernel, "kernels");
  if (wanted<MemoryCopyRow>()) {
    enable(kCopy, "copies");
    enable(kPeerCopy, "copies between GPUs");
    enable(kFill, "fills");
  }
  if (wanted<MemoryAllocationRow>()) enable(kMemory, "allocations");
  return kSuccess;
}

void enable_migrations() {
  if (!wanted<MemoryCopyRow>() || tried_migrations.exchange(true)) return;
  // The scope and the device are deprecated. These are the values in NVIDIA's sample.
  MigrationConfig counters[] = {{kSingleDeviceScope, kMigrationHtoD, 0, 1},
                                {kSingleDeviceScope, kMigrationDtoH, 0, 1},
                                {kSingleDeviceScope, kMigrationDtoD, 0, 1}};
  Result result = library.cuptiActivityConfigureUnifiedMemoryCounter(counters, 3);
  if (result != kSuccess) result = library.cuptiActivityConfigureUnifiedMemoryCounter(counters, 2);
  if (result == kSuccess) return enable(kMigration, "migrations of unified memory");
  tell("CUDA migrations of unified memory are not recorded: CUPTI answered %s.", name_of(result));
}

void disable_activities() {
  for (uint32_t kind = 0; kind < 64; ++kind) {
    if (is_enabled(kind)) library.cuptiActivityDisable(static_cast<Kind>(kind));
  }
}

void restore_defaults() {
  default_clock = true;  // a clock cannot be unregistered
  if (wanted<CudaApiRow>(kEverything)) library.cuptiSetThreadIdType(kDefaultThreadIds);
}

void take_buffers(bool forced) {
  static std::atomic<bool> told;
  const Result result = library.cuptiActivityFlushAll(forced ? kForcedFlush : 0);
  if (result != kSuccess && forced && holds_buffers() && !told.exchange(true)) {
    tell("The last of CUDA's records may be missing: CUPTI answered %s when asked for them.", name_of(result));
  }
  count_dropped();
}

bool holds_buffers() { return lent != returned; }
uint64_t buffers_returned() { return returned; }
void disown_buffers() { disowned = true; }

}  // namespace hpcprof::cuda
