// The variables that make the application load the probes.
#pragma once

namespace hpcprof {

// Adds to the environment, and replaces nothing that another tool has set.
void inject_probes(const char* library, const char* socket_name);

}  // namespace hpcprof
