// What a runtime or driver function does, told from the name that CUPTI gives it. So the probe needs no list of
// callback ids, and knows the functions of a newer CUDA too.
#pragma once

#include <initializer_list>
#include <string_view>

namespace hpcprof::cuda {

struct Traits {
  std::string_view name;  // without the endings for versions and per-thread streams
  bool internal;          // the compiler generates its calls
  bool launches;
  bool launches_kernel;
  bool moves_or_allocates;
  bool waits;
  bool polls;
  bool uses_managed_memory;
  bool resets_device;
  bool starts_profiler, stops_profiler;
};

constexpr Traits traits_of(std::string_view name) {
  const auto starts = [](std::string_view text, std::initializer_list<std::string_view> prefixes) {
    for (std::string_view prefix : prefixes) {
      if (text.rfind(prefix, 0) == 0) return true;
    }
    return false;
  };
  if (starts(name, {"__cudaLaunch"})) name.remove_prefix(2);  // what <<<>>> calls since CUDA 13
  if (const size_t ending = name.find('_', 2); ending != name.npos) name.remove_suffix(name.size() - ending);
  Traits traits{};
  traits.name = name;
  if ((traits.internal = !starts(name, {"cu"}))) return traits;

  std::string_view verb = name;
  verb.remove_prefix(starts(name, {"cuda"}) ? 4 : 2);
  const auto has = [&](std::string_view part) { return verb.find(part) != verb.npos; };
  traits.launches = starts(verb, {"Launch", "GraphLaunch"});
  traits.launches_kernel = traits.launches && has("Kernel");
  traits.moves_or_allocates = starts(verb, {"Memcpy",
                                            "Memset",
                                            "MemPrefetch",
                                            "MemDiscardAndPrefetch",
                                            "Malloc",
                                            "Free",
                                            "HostAlloc",
                                            "HostRegister",
                                            "HostUnregister",
                                            "MemAlloc",
                                            "MemFree",
                                            "MemHostAlloc",
                                            "MemHostRegister",
                                            "MemHostUnregister",
                                            "MemCreate",
                                            "MemRelease",
                                            "MemMap",
                                            "MemUnmap",
                                            "ArrayCreate",
                                            "Array3DCreate",
                                            "ArrayDestroy",
                                            "MipmappedArrayCreate",
                                            "MipmappedArrayDestroy"});
  // A copy between devices, or within one, returns at once even in its synchronous form.
  const bool stays_on_device = has("Peer") || has("DtoD") || has("DtoA") || has("AtoD") || has("AtoA");
  traits.waits = has("Synchronize") || (starts(verb, {"Memcpy"}) && !has("Async") && !stays_on_device);
  traits.polls = verb == "EventQuery" || verb == "StreamQuery";
  traits.uses_managed_memory = starts(verb, {"MallocManaged", "MemAllocManaged", "MemPrefetch", "MemAdvise"});
  traits.resets_device = verb == "DeviceReset";
  traits.starts_profiler = verb == "ProfilerStart";
  traits.stops_profiler = verb == "ProfilerStop";
  return traits;
}

}  // namespace hpcprof::cuda
