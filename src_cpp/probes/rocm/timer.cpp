#include "probes/rocm/timer.hpp"

#include <pthread.h>
#include <signal.h>

#include "probes/rocm/sdk.hpp"

namespace hpcprof::rocm {
namespace {

constexpr int64_t kPeriod = kSecond / 10;
constexpr int64_t kPatience = 10 * kSecond;

enum State { kAbsent, kAsleep, kTicking, kStopped };

std::atomic<State> state{kAbsent};
pthread_once_t prepared = PTHREAD_ONCE_INIT;

bool change(State from, State to) { return state.compare_exchange_strong(from, to); }

void* run(void* tick) {
  pthread_setname_np(pthread_self(), "hpcprof-rocm");
  for (sleep_ns(kPeriod); state != kStopped; sleep_ns(kPeriod)) {
    if (!change(kAsleep, kTicking)) continue;
    reinterpret_cast<void (*)()>(tick)();
    change(kTicking, kAsleep);
  }
  return nullptr;
}

// Moves to `next` once no tick is under way.
bool await_sleep(State next) {
  for (const int64_t start = node_ns(); node_ns() - start < kPatience; sleep_ns(200'000)) {
    if (state == kStopped) return false;
    if (change(kAsleep, next)) return true;
  }
  state = kStopped;
  report("rocprofiler-sdk did not deliver its buffer at exit, so the last kernels and copies are missing.");
  return false;
}

}  // namespace

void start_timer(void (*tick)()) {
  if (state.load(std::memory_order_relaxed) != kAbsent) return;
  KeepErrno keep;
  pthread_once(&prepared, [] { pthread_atfork(nullptr, nullptr, [] { state = kAbsent; }); });
  if (!change(kAbsent, kAsleep)) return;
  sigset_t all, before;  // the application's signals are not for this thread
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const int error = pthread_create(&thread, nullptr, run, reinterpret_cast<void*>(tick));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error) return report("No thread could be started to flush AMD's buffer, so a crash loses the last kernels.");
  pthread_detach(thread);
}

void between_ticks(void (*action)()) {
  if (state == kAbsent || !await_sleep(kTicking)) return;
  action();
  change(kTicking, kAsleep);
}

bool stop_timer() { return !change(kAbsent, kStopped) && await_sleep(kStopped); }

}  // namespace hpcprof::rocm
