// The variables that make the application load the probes.
#pragma once

#include <cstdint>

namespace hpcprof {

// Adds to the environment, and replaces nothing that another tool has set.
void inject_probes(const char* library, const char* socket_name);

// The part of that which runtimes read as they start, and so serves a process that is already running too.
void name_as_tool(const char* library);

// Turns --delay and --duration into times, for the probes and the recorder alike.
void set_window(int64_t start_ns);

// Under Yama, lets the parent's other children look into this process. An MPI library's later setting replaces it.
void allow_stacks();

}  // namespace hpcprof
