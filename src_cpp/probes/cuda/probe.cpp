// The entry point, and who has CUPTI: it serves one client, so the probe gives way to any other.
#include "probes/cuda/probe.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <iterator>

#include "probes/cuda/activities.hpp"
#include "probes/cuda/calls.hpp"
#include "probes/cuda/devices.hpp"
#include "probes/cuda/flusher.hpp"
#include "probes/cuda/library.hpp"
#include "probes/cuda/records.hpp"
#include "runtime/hooks.hpp"
#include "runtime/loaded_objects.hpp"

namespace hpcprof::cuda {
namespace {

enum class State { kUnused, kClaimed, kStarting, kRecording, kStopping, kOver };

std::atomic<State> state{State::kUnused};
Subscriber subscriber;
pid_t owner;

bool change(State from, State to) { return state.compare_exchange_strong(from, to); }

bool is_wanted() {
  return wanted<KernelDispatchRow>() || wanted<MemoryCopyRow>() || wanted<MemoryAllocationRow>() ||
         wanted<CudaApiRow>(kLaunchOrWait);
}

// Threads that start meanwhile, CUPTI's as well as ours, will take none of the application's signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

void on_context(const ResourceData& data) {
  uint32_t ordinal;
  if (library.cuptiGetDeviceId(data.context, &ordinal) != kSuccess) return;
  use_device(ordinal);
  describe_devices_soon();
}

// CUPTI has shut itself down, and any call would start it again.
void on_fatal_error(const StateData& data) {
  state = State::kOver;
  abandon_flusher();
  tell("CUDA is recorded only in part: CUPTI stopped with error %u (%s).", data.result,
       data.message ? data.message : "no message");
}

void on_callback(void*, Domain domain, uint32_t id, const void* data) {
  KeepErrno keep;
  if (domain == kDriverDomain || domain == kRuntimeDomain) {
    const auto& call = *static_cast<const CallData*>(data);
    if (state != State::kOver || call.site == kExit) on_call(domain, id, call);
  } else if (state != State::kOver) {
    if (domain == kResourceDomain && id == kContextCreated) on_context(*static_cast<const ResourceData*>(data));
    if (domain == kStateDomain && id == kFatalError) on_fatal_error(*static_cast<const StateData*>(data));
  }
}

// False if CUPTI is stuck.
bool collect_the_rest() {
  const bool finished = finish_flusher();
  if (!finished) {
    tell("The last of CUDA's records are missing: CUPTI did not return them in time.");
  } else if (wanted<KernelDispatchRow>() && launched_a_kernel() && !saw_a_kernel()) {
    tell(
        "CUDA kernels were launched, but CUPTI reported none. Another tool in the process may have taken its records.");
  }
  return finished;
}

void finish_at_exit() {
  if (getpid() != owner || !change(State::kRecording, State::kOver)) return;
  KeepErrno keep;
  collect_the_rest();
}

// A child cannot use its parent's CUDA, and has none of its threads.
void forget_after_fork() {
  state = State::kOver;
  disown_buffers();
}

void tell_of_other_tool() {
  tell("CUDA is not recorded: another tool holds CUPTI, such as Nsight, a debugger or the program's own profiler.");
}

bool start() {
  const SignalsBlocked blocked;
  if (!load_library()) return false;
  Result result = library.cuptiSubscribe(&subscriber, on_callback, nullptr);
  if (result == kAnotherSubscriber) return tell_of_other_tool(), false;
  if (result == kSuccess && (result = enable_activities()) != kSuccess) library.cuptiUnsubscribe(subscriber);
  if (result != kSuccess) return tell_of_failed_start(result), false;
  library.cuptiEnableCallback(1, subscriber, kResourceDomain, kContextCreated);
  library.cuptiEnableCallback(1, subscriber, kStateDomain, kFatalError);  // early releases of CUDA 12 refuse
  select_calls(subscriber);
  library.cuptiGetLastError();  // clears it, or a later client would take our errors for its own
  start_flusher();
  if (owner) return true;
  owner = getpid();
  pthread_atfork(nullptr, nullptr, forget_after_fork);
  std::atexit(finish_at_exit);  // last, so that it runs before any handler of CUPTI's
  return true;
}

// Leaves CUPTI as a first client would find it. False if it is stuck.
bool let_go() {
  disable_activities();
  const bool finished = collect_the_rest();
  library.cuptiUnsubscribe(subscriber);
  restore_defaults();
  library.cuptiGetLastError();
  return finished;
}

bool driver_is_initialised() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  auto* get_count = reinterpret_cast<int (*)(int*)>(driver ? dlsym(driver, "cuDeviceGetCount") : nullptr);
  int count;
  const bool initialised = get_count && get_count(&count) == kSuccess;
  if (driver) dlclose(driver);
  dlerror();
  return initialised;
}

void start_once() {
  if (change(State::kClaimed, State::kOver)) tell_of_other_tool();
  if (change(State::kUnused, State::kStarting)) change(State::kStarting, start() ? State::kRecording : State::kOver);
}

void give_way(const char* function) {
  KeepErrno keep;
  if (change(State::kUnused, State::kClaimed) || getpid() != owner || !change(State::kRecording, State::kStopping)) {
    return;
  }
  let_go();
  state = State::kOver;
  tell("CUDA is recorded only until the program took over CUPTI with %s, as torch.profiler does.", function);
}

// The calls with which a client begins. None has more than four arguments, all of them words.
#define HPCPROF_CUPTI_CLAIMS(X)                \
  X(0, cuptiSubscribe)                         \
  X(1, cuptiSubscribe_v2)                      \
  X(2, cuptiActivityRegisterCallbacks)         \
  X(3, cuptiActivityRegisterTimestampCallback) \
  X(4, cuptiFinalize)

template <size_t kIndex>
Result claim(void* first, void* second, void* third, void* fourth);

#define X(index, name) {#name, reinterpret_cast<void*>(claim<index>)},
Hook claims[] HPCPROF_HOOK_TABLE = {HPCPROF_CUPTI_CLAIMS(X)};
#undef X

template <size_t kIndex>
Result claim(void* first, void* second, void* third, void* fourth) {
  give_way(claims[kIndex].name);
  return claims[kIndex].next_as<Result(void*, void*, void*, void*)>()(first, second, third, fourth);
}

}  // namespace

void install() {
  if (!is_wanted()) return;
  const char* path = std::getenv(kInjectionVariable);
  if (!path || !*path) return;
  if (is_this_library(path)) return add_hooks(claims, std::size(claims));
  report("CUDA is not recorded: %s names another tool (%.400s). Unset it to record CUDA.", kInjectionVariable, path);
}

void attach_late() {
  const char* path = variable(kInjectionVariable);
  if (!is_wanted() || !path || !is_this_library(path) || !driver_is_initialised()) return;
  if (state == State::kOver)
    return report_late("cuda", "CUDA is not recorded: CUPTI failed, or went to another tool, before start().");
  start_once();
}

void detach(int64_t deadline_ns) {
  if (getpid() != owner || state != State::kRecording) return;
  // CUPTI keeps a buffer until all the work in it has ended.
  for (flush_now(); state == State::kRecording && holds_buffers() && node_ns() < deadline_ns; flush_now())
    sleep_ns(1'000'000);
  if (change(State::kRecording, State::kStopping)) state = let_go() ? State::kUnused : State::kOver;
}

// Always a success, since the application is to go on whatever becomes of the probe.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  if (!settings.recording || !is_wanted()) return 1;
  KeepErrno keep;
  start_once();
  return 1;
}

}  // namespace hpcprof::cuda
