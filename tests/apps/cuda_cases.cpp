// CUDA programs for the stand-ins in tests/doubles. The first argument names one.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "cuda_runtime.hpp"

namespace {

// From the library that the probe has loaded, as a profiler in the program would get it.
template <class Function>
Function* from_cupti(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(CUPTI_SONAME, RTLD_LAZY), name));
}
#define CUPTI(name) from_cupti<decltype(name)>(#name)

void copy(const Call& call, CUpti_ActivityMemcpyKind kind, uint64_t bytes) {
  auto record = work<Memcpy>(CUPTI_ACTIVITY_KIND_MEMCPY, call.correlation, 700);
  record.copyKind = kind;
  record.srcKind = record.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  if (kind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD) record.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  if (kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH) record.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  record.bytes = bytes;
  emit(record);
}

Memory memory(const Call& call, bool allocates, CUpti_ActivityMemoryKind kind, uint64_t address, uint64_t bytes,
              uint32_t device = 0, bool async = false) {
  auto record = blank<Memory>(CUPTI_ACTIVITY_KIND_MEMORY2);
  record.memoryOperationType =
      allocates ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  record.memoryKind = kind;
  record.correlationId = call.correlation;
  record.address = address;
  record.bytes = bytes;
  record.timestamp = gpu_time();
  record.deviceId = device;
  record.isAsync = async;
  return record;
}

void migrate(CUpti_ActivityUnifiedMemoryCounterKind kind, uint32_t from, uint32_t to, uint64_t bytes) {
  auto record = blank<UnifiedMemoryCounter>(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  record.counterKind = kind;
  record.value = bytes;
  record.start = gpu_time();
  record.end = record.start + 700;
  record.srcId = from;
  record.dstId = to;
  emit(record);
}

void kernels() {
  launch("first");
  {
    const Call call(DRIVER(cuLaunchKernelEx_ptsz));
    emit(kernel("by_driver", call.correlation, 1));
  }
  {
    const Call call(RUNTIME(cudaLaunchKernelExC_v11060));
    const Call inner(DRIVER(cuLaunchKernelEx));
    emit(kernel("by_inner_call", inner.correlation));
  }
  const Call call(RUNTIME(cudaGraphLaunch_v10000));
  for (const char* name : {"node_a", "node_b"}) {
    Kernel node = kernel(name, call.correlation);
    node.graphId = 5;
    emit(node);
  }
}

void copies() {
  copy(Call(RUNTIME(cudaMemcpy_v3020)), CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 5'000'000'000);
  copy(Call(RUNTIME(cudaMemcpyAsync_ptsz_v7000)), CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, 200);
  copy(Call(DRIVER(cuMemcpyDtoD_v2)), CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, 300);
  copy(Call(DRIVER(cuMemcpyHtoA_v2)), CUPTI_ACTIVITY_MEMCPY_KIND_HTOA, 400);
  {
    const Call call(RUNTIME(cudaMemcpyPeer_v4000));
    auto record = work<MemcpyPtoP>(CUPTI_ACTIVITY_KIND_MEMCPY2, call.correlation, 700, 1);
    record.bytes = 500;
    emit(record);
  }
  const Call call(RUNTIME(cudaMemset_v3020));
  auto record = work<Memset>(CUPTI_ACTIVITY_KIND_MEMSET, call.correlation, 700);
  record.bytes = 600;
  record.value = 0x01010101;  // where a copy has its kinds of memory
  emit(record);
}

void allocations() {
  constexpr auto kDevice = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  emit(memory(Call(RUNTIME(cudaMalloc_v3020)), true, kDevice, 0x1000, 1024, 1));
  emit(memory(Call(RUNTIME(cudaHostAlloc_v3020)), true, CUPTI_ACTIVITY_MEMORY_KIND_PINNED, 0x2000, 64));
  emit(memory(Call(RUNTIME(cudaMallocAsync_v11020)), true, kDevice, 0x3000, 256, 0, true));
  emit(memory(Call(RUNTIME(cudaFreeAsync_v11020)), false, kDevice, 0x3000, 256, 0, true));
  emit(memory(Call(RUNTIME(cudaFree_v3020)), false, kDevice, 0x1000, 0, 0));
  emit(memory(Call(DRIVER(cuModuleLoadData)), true, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC, 0x4000, 8));
  emit(memory(Call(RUNTIME(cudaMallocManaged_v6000)), true, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED, 0x5000, 8192));
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, ~0u, 1, 4096);
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD, 1, 0, 8192);
  migrate(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, 0, ~0u, 12288);
}

void profiler_start() {
  const auto launch_both = [](const char* name, uint64_t bytes) {
    launch(name);
    copy(Call(RUNTIME(cudaMemcpyAsync_v3020)), CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, bytes);
  };
  launch_both("before", 1);
  Call(RUNTIME(cudaProfilerStart_v4000));
  launch_both("inside", 2);
  Call(DRIVER(cuProfilerStop));
  launch_both("after", 3);
}

void everything() {
  kernels();
  copies();
  allocations();
  Call(RUNTIME(cudaStreamWaitEvent_v3020));
  Call(DRIVER(cuStreamSynchronize));
  auto overhead = blank<Overhead>(CUPTI_ACTIVITY_KIND_OVERHEAD);
  overhead.overheadKind = CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION;
  overhead.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD;
  overhead.objectId.pt.threadId = getpid();
  overhead.start = gpu_time();
  overhead.end = overhead.start + 900;
  emit(overhead);
  Call(RUNTIME(cudaDeviceSynchronize_v3020));
}

// Calls every function that the headers know.
void every_function() {
  for (uint32_t id = 1; id < CUPTI_RUNTIME_TRACE_CBID_SIZE; ++id) Call(CUPTI_CB_DOMAIN_RUNTIME_API, id);
  for (uint32_t id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id) Call(CUPTI_CB_DOMAIN_DRIVER_API, id);
  launch("first");
}

// No buffer is complete until exit forces them out.
void full_buffers() {
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([] {
      for (int index = 0; index < 10'000; ++index) {
        const Call call(RUNTIME(cudaLaunchKernel_v7000));
        emit(kernel(index % 2 ? "odd" : "even", call.correlation), false);
      }
    });
  }
  for (auto& thread : threads) thread.join();
}

void wrapping_ids() {
  for (int step = 0; step < 9; ++step) {  // the ids of steps 0, 4 and 8 are the same
    last_correlation = uint32_t(step) << 30;
    launch("first");
    Call(RUNTIME(cudaDeviceReset_v3020));
  }
}

void losses() {
  launch("first");
  from_cupti<void(size_t)>("standin_drop")(11);
  Call(RUNTIME(cudaDeviceReset_v3020));
  from_cupti<void(size_t)>("standin_drop")(100);
  Kernel untimed = kernel("untimed", 0), running = kernel("running", 0);
  untimed.start = untimed.end = running.end = 0;
  emit(untimed, false);
  emit(running, false);
  launch("last");
}

// More than the probe has buffers for.
void flood() {
  Kernel untimed = kernel("untimed", 0);
  untimed.start = untimed.end = 0;
  for (int index = 0; index < 1'500'000; ++index) emit(untimed, false);
}

void forks() {
  emit(kernel("before", 0), false);
  if (const pid_t child = fork()) {
    int status;
    if (waitpid(child, &status, 0) != child || status != 0) std::exit(1);
    launch("after");
  }
}

void hangs() {
  launch("first");
  const Call call(RUNTIME(cudaStreamSynchronize_v3020));
  std::printf("%d\n", getpid());
  std::fflush(stdout);
  pause();
}

// A thread that does not block the signal would take it, and the process would end.
void waits_for_signal() {
  sigset_t signals;
  pthread_sigmask(SIG_BLOCK, nullptr, &signals);
  if (sigismember(&signals, SIGUSR1)) std::exit(1);
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  kill(getpid(), SIGUSR1);
  launch("first");
  Call(RUNTIME(cudaDeviceReset_v3020));
  int number;
  sigwait(&signals, &number);
}

// Starts as Kineto does, and prints the kernels that it gets.
void start_own_profiler() {
  CUpti_SubscriberHandle handle;
  const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  if (CUPTI(cuptiSubscribe)(&handle, ignore, nullptr) != CUPTI_SUCCESS) std::exit(1);
  alignas(8) static uint8_t own[4096];
  CUPTI(cuptiActivityRegisterCallbacks)
  ([](uint8_t** buffer, size_t* bytes, size_t* most) { *buffer = own, *bytes = sizeof own, *most = 0; },
   [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid) {
     if (buffer != own) std::exit(1);
     for (CUpti_Activity* record = nullptr;
          CUPTI(cuptiActivityGetNextRecord)(buffer, valid, &record) == CUPTI_SUCCESS;) {
       const auto* seen = reinterpret_cast<Kernel*>(record);
       if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) std::exit(1);
       std::printf("%s %llu\n", seen->name, static_cast<unsigned long long>(seen->start));
     }
   });
  CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

void use_own_profiler() {
  launch("theirs");
  copies();
  CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void takes_over() {
  emit(kernel("ours", 0), false);
  start_own_profiler();
  use_own_profiler();
}

#if CUPTI_API_VERSION >= 22
void fatal_error() {
  launch("first");
  Call(RUNTIME(cudaDeviceReset_v3020));
  CUpti_StateData data{};
  data.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
  data.notification.message = "out of semaphores";
  notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
  from_cupti<void()>("standin_finalise")();
  launch("unseen");
}
#endif

void collective() {
  launch("before");
  void* nccl = dlopen(std::getenv("TEST_NCCL"), RTLD_NOW);
  using AllReduce = int(const void*, void*, size_t, int, int, void*, void*);
  reinterpret_cast<AllReduce*>(dlsym(nccl, "ncclAllReduce"))(nullptr, nullptr, 1000, 7, 0, nullptr, nullptr);
  launch("after");
}

}  // namespace

// The library named by TEST_NCCL launches through this.
extern "C" void launch_for_library(const char* name) { launch(name); }

int main(int, char** argv) {
  const std::map<std::string, void (*)()> cases = {
      {"one", [] { launch("first"); }},
      {"everything", everything},
      {"profiler_start", profiler_start},
      {"every_function", every_function},
      {"full_buffers", full_buffers},
      {"wrapping_ids", wrapping_ids},
      {"losses", losses},
      {"flood", flood},
      {"forks", forks},
      {"hangs", hangs},
      {"waits_for_signal", waits_for_signal},
      {"takes_over", takes_over},
      {"profiles_itself", use_own_profiler},
      {"collective", collective},
#if CUPTI_API_VERSION >= 22
      {"fatal_error", fatal_error},
#endif
  };
  if (argv[1] == std::string("profiles_itself")) start_own_profiler();
  initialise();
  cases.at(argv[1])();
}
