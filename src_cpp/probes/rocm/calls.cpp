#include "probes/rocm/calls.hpp"

#include <initializer_list>

#include "probes/rocm/libraries.hpp"
#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

constexpr uint32_t kMaxDepth = 8;
constexpr size_t kMaxGraphs = 1 << 20;

enum Meaning : uint8_t { kPlain, kWaits, kLaunchesGraph, kPolls };

struct Frame {
  int64_t start, correlation;
  uint32_t outer;
};

struct Stack {
  Frame frames[kMaxDepth];
  uint32_t depth;
  uint32_t origin_depth;
  bool in_hip;
  Origin origin;
};

HPCPROF_THREAD_LOCAL Stack stack;
HashMap<uint32_t> graphs;
bool signals_are_hips;

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return starts_with(name, start); });
}

bool choose_hip(std::string_view name, uint8_t& meaning) {
  const bool copies = starts_with_any(name, {"hipMemcpy", "hipDrvMemcpy"});
  const bool frees = starts_with_any(name, {"hipFree", "hipHostFree"});  // these wait for the device first
  const bool allocates = starts_with_any(name, {"hipMalloc", "hipHostMalloc", "hipHostAlloc", "hipExtMalloc",
                                                "hipMemAlloc", "hipMemCreate", "hipMemRelease"});
  const bool launches = contains(name, "Launch") || starts_with_any(name, {"hipMemset", "hipMemPrefetch"});
  if (contains(name, "Synchronize") || ((copies || frees) && !contains(name, "Async"))) meaning = kWaits;
  if (starts_with(name, "hipGraphLaunch")) meaning = kLaunchesGraph;
  if (starts_with_any(name, {"hipEventQuery", "hipStreamQuery"})) meaning = kPolls;
  const bool essential = meaning == kWaits || copies || frees || allocates || launches;
  return wanted<HipApiRow>(essential ? kLaunchOrWait : kRuntimeCall);
}

bool choose_hip_compiler(std::string_view, uint8_t&) { return wanted<HipApiRow>(kEverything); }

// HSA has no call that launches: a program writes a packet, and stores to the queue's doorbell signal.
bool choose_hsa(std::string_view name, uint8_t& meaning) {
  if (starts_with_any(name, {"hsa_signal_wait", "hsa_signal_group_wait", "hsa_amd_signal_wait", "hsa_memory_copy",
                             "hsa_amd_memory_fill"})) {
    meaning = kWaits;
  }
  // HIP makes several of these for each launch, and the SDK keeps memory until exit for every call that is traced.
  if (signals_are_hips && contains(name, "_signal_")) return wanted<HsaApiRow>(kEverything);
  const bool essential =
      meaning == kWaits ||
      starts_with_any(name, {"hsa_signal_store", "hsa_amd_memory_async_copy", "hsa_memory_allocate", "hsa_memory_free",
                             "hsa_amd_memory_pool_allocate", "hsa_amd_memory_pool_free", "hsa_amd_vmem_handle_"});
  return wanted<HsaApiRow>(essential ? kLaunchOrWait : kEverything);
}

bool choose_rocdecode(std::string_view name, uint8_t& meaning) {
  if (name == "rocDecGetVideoFrame") meaning = kWaits;
  const bool essential = meaning == kWaits || name == "rocDecDecodeFrame" || name == "rocDecParseVideoData";
  return wanted<RocdecodeApiRow>(essential ? kLaunchOrWait : kRuntimeCall);
}

// From 1, in the order of their first launches.
uint32_t number_of_graph(uint64_t handle) {
  Lock lock(state_mutex());
  uint32_t* number = graphs.insert(handle, kMaxGraphs);
  if (number && !*number) *number = static_cast<uint32_t>(graphs.size());
  return number ? *number : UINT32_MAX;
}

template <class Row>
Row row_for(Thread& thread, Operation& operation, const Frame& frame) {
  Row row;
  row.start = frame.start;
  row.name = thread.name(operation.name);
  row.tid = thread.id();
  row.correlation = frame.correlation;
  row.waits = operation.meaning == kWaits;
  return row;
}

template <class Row>
void enter(Thread& thread, const Event& event) {
  event.kept = 0;
  // What HIP asks of HSA is HIP's own business, and several events for each of the program's.
  if (std::is_same_v<Row, HsaApiRow> && stack.depth && !wanted<Row>(kEverything)) return;
  if (stack.depth == kMaxDepth) return static_cast<void>(thread.ring().drop());
  Frame& frame = stack.frames[stack.depth];
  event.kept = ++stack.depth;
  frame.correlation = next_correlation();
  if (constexpr bool kHip = std::is_same_v<Row, HipApiRow>; !stack.origin.name || (kHip && !stack.in_hip)) {
    const bool graph = event.operation.meaning == kLaunchesGraph;
    stack.origin = {frame.correlation, &event.operation.name,
                    graph ? number_of_graph(event.data<GraphLaunchData>().graph) : 0};
    stack.origin_depth = stack.depth;
    stack.in_hip = kHip;
  }
  frame.start = now();
  frame.outer = thread.ring().enter(row_for<Row>(thread, event.operation, frame), settings.unit);
}

template <class Row>
void leave(Thread& thread, const Event& event) {
  if (event.kept == 0 || event.kept > stack.depth) return;
  const int64_t end = now();
  stack.depth = static_cast<uint32_t>(event.kept - 1);
  if (stack.depth < stack.origin_depth) stack.origin = {}, stack.origin_depth = 0;
  const Frame& frame = stack.frames[stack.depth];
  Row row = row_for<Row>(thread, event.operation, frame);
  row.end = end;
  row.polls = event.operation.meaning == kPolls;
  thread.ring().leave(frame.outer);
  thread.write(row);
}

template <class Row>
void on_call(Thread& thread, const Event& event) {
  if (event.phase == kEnter) enter<Row>(thread, event);
  if (event.phase == kExit) leave<Row>(thread, event);
}

}  // namespace

const Origin& current_origin() { return stack.origin; }

void trace_calls() {
  const auto offload = {"libomptarget", "libgomp-plugin-amdgcn", "libcrayacc"};
  signals_are_hips = is_loaded("libamdhip64") && std::none_of(offload.begin(), offload.end(), is_loaded);
  subscribe(kHipRuntimeApi, "HIP calls", choose_hip, on_call<HipApiRow>);
  subscribe(kHipCompilerApi, "some HIP calls", choose_hip_compiler, on_call<HipApiRow>);
  for (CallbackKind kind : {kHsaCoreApi, kHsaAmdApi, kHsaImageApi, kHsaFinalizeApi}) {
    subscribe(kind, "some HSA calls", choose_hsa, on_call<HsaApiRow>);
  }
}

void trace_rocdecode() { subscribe(kRocdecodeApi, "rocDecode calls", choose_rocdecode, on_call<RocdecodeApiRow>); }

}  // namespace hpcprof::rocm
