// OMPT takes one tool. This finds the one that the runtime would have started without hpcprof.
#pragma once

#include "probes/openmp/api.hpp"

namespace hpcprof::openmp {

constexpr const char* kStartFunction = "ompt_start_tool";
constexpr const char* kRuntimeFunction = "__kmpc_fork_call";  // in LLVM's runtime and those made from it

// Each is null if there is no such tool, or it declines. `caller` is an address in the runtime.
Tool* start_linked_tool(const void* caller, unsigned version, const char* runtime);
Tool* start_listed_tool(unsigned version, const char* runtime);

// rocprofiler-sdk offers itself whether or not any of its own tools cares for OpenMP.
bool is_rocm_sdk(const Tool& tool);

// Whether the object that contains `inside` defines `name` itself.
bool defines(const void* inside, const char* name);

const char* file_of(const void* inside);

}  // namespace hpcprof::openmp
