#include "probes/opencl/commands.hpp"

#include <pthread.h>

#include <csignal>
#include <new>

#include "runtime/hooks.hpp"
#include "runtime/launch.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::opencl {
namespace {

constexpr size_t kMaxCommands = 128 * 1024;
constexpr size_t kMaxLanes = 1024;

enum class State { kPending, kTimed, kSettled };

// Threads ask about an event without the lock, and pin its command meanwhile. Several may ask at once, so that none has
// to return from a wait while another still holds back what that wait saw end. The kernel's name follows in memory.
struct Command {
  Command *previous, *next;
  uint32_t pins;
  State state;
  Event event;
  DeviceState* device;
  int64_t correlation;
  LaunchContext context;
  int32_t tid;
  Timing timing;
  Work work;

  char* kernel_name() { return reinterpret_cast<char*>(this + 1); }
};

// One stream's commands, by the start of their calls. An empty lane may pass to another stream.
struct Lane {
  uint64_t stream;
  bool in_order;
  Command *first, *last;
  size_t size;
  size_t size_for_full_scan;
  uint64_t device_end;  // of the command written last, on each clock
  int64_t node_end;
};

Lane lanes[kMaxLanes];
size_t lane_count;
size_t command_count;

Lane* find_lane(uint64_t stream) {
  Lane* lane = std::find_if(lanes, lanes + lane_count, [&](const Lane& each) { return each.stream == stream; });
  return lane == lanes + lane_count ? nullptr : lane;
}

Lane* claim_lane(const Stream& stream) {
  if (Lane* lane = find_lane(stream.number)) return lane;
  Lane* lane = std::find_if(lanes, lanes + lane_count, [](const Lane& each) { return each.size == 0; });
  if (lane == lanes + kMaxLanes) return nullptr;
  if (lane == lanes + lane_count) ++lane_count;
  return &(*lane = {stream.number, stream.in_order, nullptr, nullptr, 0, 0, 0, 0});
}

void link(Lane& lane, Command* command) {
  Command* before = lane.last;
  while (before && before->timing.call.start > command->timing.call.start) before = before->previous;
  command->previous = before;
  command->next = before ? before->next : lane.first;
  (before ? before->next : lane.first) = command;
  (command->next ? command->next->previous : lane.last) = command;
  ++lane.size;
  ++command_count;
}

void unlink(Lane& lane, Command* command) {
  (command->previous ? command->previous->next : lane.first) = command->next;
  (command->next ? command->next->previous : lane.last) = command->previous;
  --lane.size;
  --command_count;
}

// kSettled: it failed, or has no times.
State examine(Event event, Timing& timing) {
  const Int status = query<Int>(library.clGetEventInfo, event, kEventStatus, kInvalidValue);
  if (status > kComplete) return State::kPending;
  timing.seen = node_ns();
  if (status != kComplete) return State::kSettled;
  timing.queued = query<Ulong>(library.clGetEventProfilingInfo, event, kTimeQueued);
  timing.start = query<Ulong>(library.clGetEventProfilingInfo, event, kTimeStart);
  timing.end = query<Ulong>(library.clGetEventProfilingInfo, event, kTimeEnd);
  return timing.start && timing.start <= timing.end ? State::kTimed : State::kSettled;
}

template <class Row>
Row row_for(Thread& thread, Command& command, Interval time) {
  Row row;
  row.start = time.start;
  row.end = time.end;
  row.name = command.work.name ? thread.name(*command.work.name) : thread.text(0, command.kernel_name());
  row.tid = command.tid;
  row.device = command.device->number;
  row.correlation = command.correlation;
  return row;
}

void write(Thread& thread, Command& command, uint64_t stream, Interval time) {
  const Work& work = command.work;
  if (work.kind == Work::Kind::kKernel) {
    auto row = row_for<KernelDispatchRow>(thread, command, time);
    row.stream = stream;
    row.grid_x = work.grid[0], row.grid_y = work.grid[1], row.grid_z = work.grid[2];
    row.block_x = work.block[0], row.block_y = work.block[1], row.block_z = work.block[2];
    write_work(thread, row, command.context);
  } else if (work.kind == Work::Kind::kCopy) {
    auto row = row_for<MemoryCopyRow>(thread, command, time);
    row.stream = stream;
    row.bytes = work.bytes;
    row.direction = work.direction;
    write_work(thread, row, command.context);
  } else {
    auto row = row_for<MemoryAllocationRow>(thread, command, time);
    row.device = work.device;
    row.bytes = work.bytes;
    row.action = MemoryAction::kFree;
    row.address = work.address;
    thread.write(row, TimeUnit::kNodeNs);
  }
}

Interval place(Lane& lane, const Timing& timing, double rate) {
  Interval time = timing.on_node(rate);
  // A step in the offset must not make work overlap that ran in sequence.
  if (timing.start >= lane.device_end && time.start < lane.node_end) {
    time = {lane.node_end, lane.node_end + (time.end - time.start)};
  }
  time.end = std::min(time.end, timing.seen);
  time.start = std::min(time.start, time.end);
  lane.device_end = timing.end;
  lane.node_end = time.end;
  return time;
}

// Writes what is timed before `stop`. One rate serves it all, so that a fast device clock shortens a long backlog
// evenly and does not crush its last commands. Returns the commands that are finished with, chained by `next`.
Command* settle(Thread& thread, Lane& lane, const Command* stop) {
  double rate = 1;
  int64_t longest = 0;  // gives the rate: on a short command, one tick of a coarse timer would pass for drift
  for (Command* command = lane.first; command != stop; command = command->next) {
    if (command->state != State::kTimed) continue;
    command->device->clock.place(command->timing);
    if (const int64_t length = command->timing.since_queued(command->timing.end); length > longest) {
      longest = length;
      rate = command->timing.greatest_rate();
    }
  }
  Command* finished = nullptr;
  for (Command *command = lane.first, *next; command != stop; command = next) {
    next = command->next;
    if (command->state == State::kTimed) {
      write(thread, *command, lane.stream, place(lane, command->timing, rate));
      command->state = State::kSettled;
    }
    if (command->state == State::kSettled && command->pins == 0) {
      unlink(lane, command);
      command->next = finished;
      finished = command;
    }
  }
  return finished;
}

// Called with the lock held, which it lets go of around its calls to OpenCL.
void collect(Thread& thread, Lane& lane, bool stop_early) {
  // In order, nothing has completed whose call began after a pending command's call returned. Calls that overlapped, on
  // different threads, may have reached the queue either way round. Nor does it chase a thread that keeps enqueueing.
  int64_t horizon = node_ns();
  Command* command = lane.first;
  for (; command && command->timing.call.start <= horizon; command = command->next) {
    if (command->state != State::kPending) continue;
    Timing timing = command->timing;
    ++command->pins;
    StateLock::release();
    const State state = examine(command->event, timing);
    StateLock::acquire();
    --command->pins;
    if (command->state != State::kPending) continue;
    command->state = state;
    command->timing = timing;
    if (state == State::kSettled) thread.ring().drop();
    if (state == State::kPending && stop_early) horizon = std::min(horizon, timing.call.end);
  }
  Command* finished = settle(thread, lane, command);
  if (!finished) return;
  StateLock::release();
  while (finished) {
    Command* next = finished->next;
    library.clReleaseEvent(finished->event);
    std::free(finished);
    finished = next;
  }
  StateLock::acquire();
}

// The name is read now: the kernel may be released before it has run.
Command* make_command(Thread& thread, const Issue& issue, const Work& work) {
  Size length = 0;
  if (!work.name) library.clGetKernelInfo(work.kernel, kKernelName, 0, nullptr, &length);
  void* memory = std::calloc(1, sizeof(Command) + length + 1);
  if (!memory) return nullptr;
  auto* command = new (memory) Command{nullptr,
                                       nullptr,
                                       0,
                                       State::kPending,
                                       issue.event,
                                       issue.stream.device,
                                       issue.correlation,
                                       launch_context(),
                                       thread.id(),
                                       {issue.call, 0, 0, 0, 0, 0},
                                       work};
  if (length) library.clGetKernelInfo(work.kernel, kKernelName, length, command->kernel_name(), nullptr);
  return command;
}

void report_untimed_queue() {
  static std::atomic<int> reported_in;
  if (reported_in.exchange(settings.collection) == settings.collection) return;
  report_late("opencl",
              "Work on an OpenCL queue has no times: the queue was made before the first start(), without profiling.");
}

void* await_event(void* event) {
  auto* wait = reinterpret_cast<Int (*)(Uint, const Event*)>(
      find_symbol(reinterpret_cast<void*>(library.clGetEventInfo), "clWaitForEvents"));
  const auto awaited = static_cast<Event>(event);
  if (wait) wait(1, &awaited);
  library.clReleaseEvent(awaited);
  return nullptr;
}

// A wait flushes the event's queue, whose own handle the application may have released. But it has no time limit.
void await_on_new_thread(Event event) {
  sigset_t all, before;  // the application's signals are not for this thread
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t waiter;
  pthread_create(&waiter, nullptr, await_event, event) == 0 ? pthread_detach(waiter) : library.clReleaseEvent(event);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void follow(Thread& thread, const Issue& issue, const Work& work) {
  if (window::between_collections()) return;
  if (!issue.stream.timed) report_untimed_queue();
  Command* command = issue.event && issue.stream.device ? make_command(thread, issue, work) : nullptr;
  if (command && library.clRetainEvent(issue.event) == kSuccess) {
    {
      StateLock lock;
      if (Lane* lane = command_count < kMaxCommands ? claim_lane(issue.stream) : nullptr) return link(*lane, command);
    }
    library.clReleaseEvent(issue.event);
  }
  std::free(command);
  thread.ring().drop();
}

void collect_all(Thread& thread) {
  StateLock lock;
  for (size_t index = 0; index < lane_count; ++index) {
    if (lanes[index].size) collect(thread, lanes[index], lanes[index].in_order);
  }
}

void collect_oldest(Thread& thread) {
  StateLock lock;
  for (size_t index = 0; index < lane_count; ++index) {
    if (lanes[index].size) collect(thread, lanes[index], true);
  }
}

void collect_some(Thread& thread, const Stream& stream) {
  StateLock lock;
  Lane* lane = find_lane(stream.number);
  if (!lane) return;
  // Out of order, one slow command may hide any number of finished ones. Looking only when the lane has doubled keeps
  // the cost for each enqueue constant.
  const bool full_scan = !lane->in_order && lane->size >= lane->size_for_full_scan;
  collect(thread, *lane, !full_scan);
  if (full_scan) lane->size_for_full_scan = 2 * lane->size + 64;
}

bool has_commands() {
  StateLock lock;
  return command_count != 0;
}

void submit_commands() {
  StateLock lock;
  for (size_t index = 0; index < lane_count; ++index) {
    Command* last = lanes[index].last;
    if (!last || last->state != State::kPending) continue;
    ++last->pins;
    StateLock::release();
    if (library.clRetainEvent(last->event) == kSuccess) await_on_new_thread(last->event);
    StateLock::acquire();
    --last->pins;
  }
}

bool has_pending_commands() {
  StateLock lock;
  for (size_t index = 0; index < lane_count; ++index) {
    for (const Command* command = lanes[index].first; command; command = command->next) {
      if (command->state != State::kSettled) return true;
    }
  }
  return false;
}

void abandon_commands(Thread& thread) {
  StateLock lock;
  for (size_t index = 0; index < lane_count; ++index) {
    for (Command* command = lanes[index].first; command; command = command->next) {
      if (command->state != State::kSettled) thread.ring().drop();
      command->state = State::kSettled;
    }
  }
}

void forget_commands() { lane_count = command_count = 0; }

}  // namespace hpcprof::opencl
