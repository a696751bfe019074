// The argument names a case. checks.py has the same counts and sizes, and reads the "key value" lines printed here.
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "gpu.hpp"

using Clock = std::chrono::steady_clock;

__device__ void wait_for(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
}

__global__ void work(long long cycles) { wait_for(cycles); }
__global__ void hold(long long cycles) { wait_for(cycles); }
__global__ void nothing() {}

namespace {

void describe() {
  DeviceProperties properties;
  char bus_id[32];
  int driver = 0, runtime = 0;
  CALL(GetDeviceProperties, &properties, 0);
  CALL(DeviceGetPCIBusId, bus_id, sizeof bus_id, 0);
  CALL(DriverGetVersion, &driver);
  CALL(RuntimeGetVersion, &runtime);
  std::printf("gpu %s\nbus_id %s\ndriver %d\nruntime %d\n", properties.name, bus_id, driver, runtime);
  std::fflush(stdout);
}

void streams() {
  GPU(Stream_t) all[] = {new_stream(), new_stream(), new_stream(), new_stream()};
  for (int round = 0; round < 25; ++round) {
    for (auto stream : all) work<<<dim3(8, 3, 2), dim3(32, 2, 1), 0, stream>>>(100000);
  }
  finish();
}

void graph() {
  const auto stream = new_stream();
  GPU(Graph_t) captured;
  GPU(GraphExec_t) executable;
  CALL(StreamBeginCapture, stream, GPU(StreamCaptureModeGlobal));
  for (int node = 0; node < 3; ++node) work<<<1, 64, 0, stream>>>(100000);
  CALL(StreamEndCapture, stream, &captured);
  CALL(GraphInstantiateWithFlags, &executable, captured, 0);
  for (int launch = 0; launch < 10; ++launch) CALL(GraphLaunch, executable, stream);
  finish();
}

// Pinned and large, so that no runtime stages a copy in pieces.
void copies() {
  void *host, *first = allocate(8 * kMiB), *second = allocate(8 * kMiB);
  require(allocate_pinned(&host, 8 * kMiB), "allocating pinned memory");
  std::memset(host, 1, 8 * kMiB);
  const auto stream = new_stream();
  for (int copy = 0; copy < 3; ++copy) CALL(MemcpyAsync, first, host, 8 * kMiB, GPU(MemcpyHostToDevice), stream);
  for (int copy = 0; copy < 2; ++copy) CALL(MemcpyAsync, host, first, 6 * kMiB, GPU(MemcpyDeviceToHost), stream);
  CALL(MemcpyAsync, second, first, 4 * kMiB, GPU(MemcpyDeviceToDevice), stream);
  CALL(MemsetAsync, second, 0, 2 * kMiB, stream);
  finish();
}

// Multiples of 2 MiB, which no runtime rounds up.
void allocations() {
  void *first = allocate(6 * kMiB), *second = allocate(10 * kMiB);
  allocate(14 * kMiB);
  CALL(Free, first);
  CALL(Free, second);
}

void timers() {
  constexpr int kKernels = 6;
  const auto stream = new_stream();
  GPU(Event_t) events[kKernels][2];
  for (auto& pair : events) {
    for (auto& event : pair) CALL(EventCreate, &event);
  }
  work<<<1, 64, 0, stream>>>(1);  // loads the kernel's code
  finish();
  // Everything is queued behind this, so that the events do not time the host's launch calls too.
  hold<<<1, 64, 0, stream>>>(200000000);
  for (int index = 0; index < kKernels; ++index) {
    CALL(EventRecord, events[index][0], stream);
    work<<<1, 64, 0, stream>>>(2000000LL << index);
    CALL(EventRecord, events[index][1], stream);
  }
  finish();
  std::printf("event_ms");
  for (auto& pair : events) {
    float milliseconds = 0;
    CALL(EventElapsedTime, &milliseconds, pair[0], pair[1]);
    std::printf(" %f", milliseconds);
  }
  std::printf("\n");
}

void sensors() {
  for (const auto end = Clock::now() + std::chrono::seconds(8); Clock::now() < end; finish()) {
    work<<<256, 256>>>(20000000);
  }
}

void aborts() {
  for (int launch = 0; launch < 50; ++launch) work<<<1, 64>>>(100000);
  finish();
  std::this_thread::sleep_for(std::chrono::seconds(3));  // the vendor's buffers are flushed on a timer
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::abort();
}

void launches() {
  constexpr int kRounds = 7, kLaunches = 10000;
  const auto stream = new_stream();
  double each_ns[kRounds];
  for (double& result : each_ns) {
    const auto start = Clock::now();
    for (int launch = 0; launch < kLaunches; ++launch) nothing<<<1, 1, 0, stream>>>();
    finish();
    result = std::chrono::duration<double, std::nano>(Clock::now() - start).count() / kLaunches;
  }
  std::sort(each_ns, each_ns + kRounds);
  std::printf("launch_ns %f\n", each_ns[kRounds / 2]);
}

struct Case {
  const char* name;
  void (*run)();
};

}  // namespace

int main(int argc, char** argv) {
  const Case cases[] = {{"streams", streams}, {"graph", graph},     {"copies", copies}, {"allocations", allocations},
                        {"timers", timers},   {"sensors", sensors}, {"abort", aborts},  {"launches", launches}};
  for (const Case& one : cases) {
    if (argc != 2 || std::strcmp(argv[1], one.name) != 0) continue;
    describe();
    one.run();
    return 0;
  }
  std::fprintf(stderr, "no such case\n");
  return 2;
}
