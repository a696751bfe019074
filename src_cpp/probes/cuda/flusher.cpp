#include "probes/cuda/flusher.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes/cuda/activities.hpp"
#include "probes/cuda/calls.hpp"
#include "probes/cuda/devices.hpp"
#include "probes/cuda/library.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::cuda {
namespace {

constexpr timespec kPeriod{0, kSecond / 4};
constexpr int64_t kPatienceNs = 10 * kSecond;

enum class Order { kGoOn, kFinish, kAbandon };

// No lock, since exit may be called from a signal handler.
std::atomic<uint32_t> requested, served;
std::atomic<Order> order{Order::kGoOn};
std::atomic<bool> running, flush_wanted;

void flush(bool last) {
  if (last || uses_a_device() || holds_buffers()) take_buffers(last);
  describe_devices();
}

void* run(void*) {
  pthread_setname_np(pthread_self(), "hpcprof-cuda");
  ignore_calls_of_this_thread();
  for (Order now = Order::kGoOn; now == Order::kGoOn;) {
    const bool due = syscall(SYS_futex, &requested, FUTEX_WAIT_PRIVATE, served.load(), &kPeriod) && errno == ETIMEDOUT;
    const uint32_t request = requested;
    if ((now = order) == Order::kAbandon) break;
    describe_devices();
    if (flush_wanted.exchange(false) || due || now == Order::kFinish) flush(now == Order::kFinish);
    served = request;
  }
  running = false;
  return nullptr;
}

uint32_t request() {
  const uint32_t number = ++requested;
  syscall(SYS_futex, &requested, FUTEX_WAKE_PRIVATE, 1);
  return number;
}

// It gives up only on a CUPTI that returns nothing, not on a long backlog.
template <class Condition>
bool wait_for(Condition done) {
  uint64_t progress = buffers_returned();
  const int64_t start = node_ns();
  for (int64_t since = start; running && !done(); sleep_ns(200'000)) {
    const int64_t now = node_ns();
    if (progress != buffers_returned()) progress = buffers_returned(), since = now;
    if (now - since > kPatienceNs || now - start > 6 * kPatienceNs) return false;
  }
  return true;
}

}  // namespace

void start_flusher() {
  pthread_t thread;
  order = Order::kGoOn;
  running = true;
  if (pthread_create(&thread, nullptr, run, nullptr) == 0) {
    pthread_detach(thread);
  } else {
    running = false;
    tell("No thread could be started to collect CUDA's records, so a crash will lose more of them.");
  }
}

void describe_devices_soon() { request(); }

void flush_now() {
  flush_wanted = true;
  const uint32_t number = request();
  wait_for([&] { return static_cast<int32_t>(served - number) >= 0; });
}

bool finish_flusher() {
  if (!running) {
    ignore_calls_of_this_thread();
    flush(true);
    return true;
  }
  order = Order::kFinish;
  request();
  return wait_for([] { return false; });
}

void abandon_flusher() {
  order = Order::kAbandon;
  request();
}

}  // namespace hpcprof::cuda
