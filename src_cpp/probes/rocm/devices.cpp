#include "probes/rocm/devices.hpp"

#include <cstdio>
#include <initializer_list>

#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

constexpr size_t kMaxGpus = 256;

struct Gpu {
  uint64_t agent;
  int32_t index;    // among the node's GPUs
  int32_t ordinal;  // -1: not settled
  bool described;
  char name[96];
  char bus_id[24];
};

Gpu gpus[kMaxGpus];
size_t gpu_count;
bool numbered;

Status keep_agents(int, const Agent* const* agents, size_t count, void*) {
  for (size_t at = 0; at < count && gpu_count < kMaxGpus; ++at) {
    const Agent& agent = *agents[at];
    if (agent.type != kGpuAgent) continue;
    Gpu& gpu = gpus[gpu_count++] = {agent.id, agent.index_in_type, -1, false, {}, {}};
    const char* name = agent.product_name && *agent.product_name ? agent.product_name : agent.name;
    std::snprintf(gpu.name, sizeof gpu.name, "%s", name ? name : "");
    std::snprintf(gpu.bus_id, sizeof gpu.bus_id, "%04x:%02x:%02x.%x", agent.domain, agent.location >> 8 & 0xff,
                  agent.location >> 3 & 0x1f, agent.location & 7);
  }
  return kSuccess;
}

// Where `index` stands in the first of these variables that is set; -1 if that does not list it by number.
int32_t visible_as(int32_t index, std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* item = std::getenv(variable);
    if (!item || !*item) continue;
    for (int32_t place = 0; index >= 0; ++place, ++item) {
      char* end;
      if (std::strtol(item, &end, 10) == index && end != item) return place;
      if (!(item = std::strchr(item, ','))) break;
    }
    return -1;
  }
  return index;
}

// Not at the SDK's start: a program may set these variables up to its first use of a GPU.
void number_gpus() {
  for (Gpu* gpu = gpus; gpu != gpus + gpu_count; ++gpu) {
    gpu->ordinal = visible_as(visible_as(gpu->index, {"ROCR_VISIBLE_DEVICES"}),
                              {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"});
    gpu->described = false;
  }
  numbered = true;
}

// For a GPU that was chosen by its UUID, or that only HSA can see.
int32_t first_free_ordinal() {
  int32_t ordinal = 0;
  while (std::any_of(gpus, gpus + gpu_count, [&](const Gpu& gpu) { return gpu.ordinal == ordinal; })) ++ordinal;
  return ordinal;
}

}  // namespace

void find_devices() {
  pthread_atfork(nullptr, nullptr, [] { numbered = false; });
  succeeded(sdk.query_available_agents(kAgentVersion, keep_agents, sizeof(Agent), nullptr), "which GPU did what");
}

int32_t device_of(Thread& thread, uint64_t agent) {
  Gpu* gpu = std::find_if(gpus, gpus + gpu_count, [&](const Gpu& each) { return each.agent == agent; });
  if (gpu == gpus + gpu_count) return -1;
  DevicesRow row;
  {
    Lock lock(state_mutex());
    if (!numbered) number_gpus();
    if (gpu->described) return gpu->ordinal;
    if (gpu->ordinal < 0) gpu->ordinal = first_free_ordinal();
    gpu->described = true;
    row.device = gpu->ordinal;
  }
  row.name = thread.text(0, gpu->name, Priority::kDescription);
  row.api = thread.text(1, "rocm", Priority::kDescription);
  row.bus_id = thread.text(2, gpu->bus_id, Priority::kDescription);
  thread.write(row);
  return row.device;
}

}  // namespace hpcprof::rocm
