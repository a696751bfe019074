#include "probes/rocm/work.hpp"

#include "probes/rocm/boot_clock.hpp"
#include "probes/rocm/calls.hpp"
#include "probes/rocm/devices.hpp"
#include "probes/rocm/kernel_names.hpp"
#include "probes/rocm/probe.hpp"
#include "probes/rocm/subscriptions.hpp"
#include "probes/rocm/timer.hpp"
#include "runtime/launch.hpp"

namespace hpcprof::rocm {
namespace {

constexpr size_t kBufferBytes = 1 << 16;  // the SDK clears 16 times as much at every flush
constexpr int64_t kExitPatience = kSecond;
constexpr uint64_t kLaunchSlots = 1 << 17;  // many times what the buffer and the GPU's queues hold

// What was known on the launching thread. A record has room for one word of ours, which is the ticket.
struct Launch {
  std::atomic<uint64_t> ticket;
  LaunchContext context;
  Origin origin;
};

struct Launched {
  LaunchContext context;
  Origin origin;
};

Launch* launches;
std::atomic<uint64_t> last_ticket;
std::atomic<int64_t> outstanding;  // launched by this process, and not yet delivered
uint64_t buffer;
BootClock boot_clock;
std::atomic<uint64_t> dropped_so_far;
uint64_t forked_at;  // what ended before is the parent's, in this process's copy of its buffer
Name copy_name{"copy"};

void sample_clock() {
  Lock lock(state_mutex());
  boot_clock.sample();
}

void flush() {
  static bool failed;
  sample_clock();
  const Status status = sdk.flush_buffer(buffer);
  if (!failed) failed = !succeeded(status, "some kernels and copies");
}

// A flush takes one of the buffer's two halves. And a record can come a little after the program saw its work end.
void drain() {
  static uint64_t awaited;  // what has been waited for in vain is not waited for again
  const uint64_t ticket = last_ticket;
  for (const int64_t start = node_ns();; sleep_ns(kSecond / 200)) {
    flush();
    flush();
    if (outstanding <= 0 || ticket == awaited || node_ns() - start > kExitPatience) break;
  }
  awaited = ticket;
}

void drain_at_exit() {
  KeepErrno keep;
  between_ticks(drain);
}

// The SDK calls this on the thread that launches, as it launches.
int on_launch(uint64_t, uint64_t, int, int, uint64_t, uint64_t* external, void*) {
  start_timer(flush);
  *external = last_ticket.fetch_add(1, std::memory_order_relaxed) + 1;
  outstanding.fetch_add(1, std::memory_order_relaxed);
  if (*external == 1) std::atexit(drain_at_exit);  // this late, it runs before the SDK's, which may wait for ever
  Launch& launch = launches[*external % kLaunchSlots];
  launch.ticket = 0;
  launch.context = launch_context();
  launch.origin = current_origin();
  launch.ticket.store(*external, std::memory_order_release);
  return 0;
}

// All zeros if a later launch has taken the slot.
Launched launch_of(const WorkRecord& work) {
  const uint64_t ticket = work.correlation.external;
  if (!launches || !ticket) return {};
  const Launch& launch = launches[ticket % kLaunchSlots];
  if (launch.ticket != ticket) return {};
  const Launched found{launch.context, launch.origin};
  std::atomic_thread_fence(std::memory_order_acquire);
  return launch.ticket == ticket ? found : Launched{};
}

template <class Row>
Row row_for(const WorkRecord& work, const Launched& launch) {
  Row row;
  row.tid = static_cast<int32_t>(work.thread);
  row.correlation = launch.origin.correlation;
  Lock lock(state_mutex());
  row.start = boot_clock.on_node(work.start);
  row.end = boot_clock.on_node(work.end);
  return row;
}

void write(Thread& thread, const DispatchRecord& record) {
  const Launched launch = launch_of(record.work);
  auto row = row_for<KernelDispatchRow>(record.work, launch);
  row.device = device_of(thread, record.agent);
  row.name = kernel_name(thread, record.kernel);
  // The HSA queue. The SDK can follow HIP's streams, but throws into the program on one that it did not see created.
  row.stream = record.queue;
  row.grid_x = record.grid.x, row.grid_y = record.grid.y, row.grid_z = record.grid.z;
  row.block_x = record.block.x, row.block_y = record.block.y, row.block_z = record.block.z;
  row.graph = launch.origin.graph;
  write_work(thread, row, launch.context);
}

Direction direction_of(const CopyRecord& record) {
  switch (record.work.operation) {
    case kHostToHost:
      return Direction::kHostToHost;
    case kHostToDevice:
      return Direction::kHostToDevice;
    case kDeviceToHost:
      return Direction::kDeviceToHost;
    case kDeviceToDevice:
      return record.source_agent == record.destination_agent ? Direction::kDeviceToDevice : Direction::kPeerToPeer;
    default:
      return Direction::kUnknown;
  }
}

void write(Thread& thread, const CopyRecord& record) {
  const Launched launch = launch_of(record.work);
  auto row = row_for<MemoryCopyRow>(record.work, launch);
  row.direction = direction_of(record);
  row.device =
      device_of(thread, row.direction == Direction::kHostToDevice ? record.destination_agent : record.source_agent);
  row.name = thread.name(launch.origin.name ? *launch.origin.name : copy_name);
  row.bytes = static_cast<int64_t>(record.bytes);
  write_work(thread, row, launch.context);
}

template <class Record>
void take(Thread& thread, const void* payload) {
  const auto& record = *static_cast<const Record*>(payload);
  if (!record.work.end || record.work.end > forked_at) outstanding.fetch_sub(1, std::memory_order_relaxed);
  if (record.work.size < sizeof record || !record.work.start || record.work.end < record.work.start) {
    thread.ring().drop();
  } else if (record.work.end > forked_at) {
    write(thread, record);
  }
}

void on_buffer(uint64_t, uint64_t, const BufferHeader* const* headers, size_t count, void*, uint64_t dropped) {
  Thread* thread = Thread::current();
  if (!thread) return;
  sample_clock();
  // The SDK's count is of all that the buffer has ever dropped.
  if (const uint64_t before = dropped_so_far.exchange(dropped); dropped > before) thread->ring().drop(dropped - before);
  for (size_t at = 0; headers && at < count; ++at) {
    const BufferHeader* header = headers[at];
    if (!header || !header->payload || header->category != kTracingCategory) continue;
    if (header->kind == kDispatchRecord) take<DispatchRecord>(*thread, header->payload);
    if (header->kind == kCopyRecord) take<CopyRecord>(*thread, header->payload);
  }
}

void watch_launches() {
  constexpr int kKinds[] = {kDispatchRequest, kCopyRequest};
  launches = static_cast<Launch*>(std::calloc(kLaunchSlots, sizeof(Launch)));
  const Status status =
      launches ? sdk.configure_external_correlation_id_request_service(sdk.context, kKinds, 2, on_launch, nullptr) : -1;
  if (!succeeded(status, "the calls that launched kernels and copies")) start_timer(flush);
}

}  // namespace

void trace_work() {
  if (!wanted<KernelDispatchRow>() && !wanted<MemoryCopyRow>()) return;
  sample_clock();
  pthread_atfork(nullptr, nullptr, [] { forked_at = static_cast<uint64_t>(boot_ns()), outstanding = 0; });
  // With the other policy the SDK allocates only one of the two halves that it alternates between.
  if (!succeeded(sdk.create_buffer(sdk.context, kBufferBytes, kBufferBytes / 2, kLossless, on_buffer, nullptr, &buffer),
                 "kernels and copies")) {
    return;
  }
  if (wanted<KernelDispatchRow>()) {
    succeeded(sdk.configure_buffer_tracing_service(sdk.context, kDispatchRecord, nullptr, 0, buffer), "kernels");
  }
  if (wanted<MemoryCopyRow>()) {
    succeeded(sdk.configure_buffer_tracing_service(sdk.context, kCopyRecord, nullptr, 0, buffer), "copies");
  }
  watch_launches();
}

void collect_until(int64_t deadline_ns) {
  static int64_t given_up;  // work that never ends holds up one collection, not each
  if (!last_ticket) return;
  for (;; sleep_ns(kSecond / 500)) {
    between_ticks([] { flush(), flush(); });
    given_up = std::min<int64_t>(given_up, std::max<int64_t>(outstanding, 0));
    if (outstanding <= given_up || node_ns() >= deadline_ns) break;
  }
  const int64_t missing = outstanding - given_up;
  if (Thread* thread = missing > 0 ? Thread::current() : nullptr) {
    thread->ring().drop(static_cast<uint64_t>(missing));
    given_up += missing;
  }
}

// A process that launched nothing has no timer. So a forked child keeps off a buffer that its parent may have locked.
void finish_work() {
  KeepErrno keep;
  if (!stop_timer()) return;
  drain();
  const int64_t missing = outstanding;
  if (Thread* thread = missing > 0 ? Thread::current() : nullptr) thread->ring().drop(static_cast<uint64_t>(missing));
}

}  // namespace hpcprof::rocm
