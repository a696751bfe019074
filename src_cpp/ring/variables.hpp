// What the supervisor tells the probes through the environment, besides the options.
#pragma once

#include <cstdlib>

namespace hpcprof {

// Names the recorder's abstract Unix socket. Each ring is sent over it as a memfd; an empty connection is a doorbell.
constexpr const char* kSocketVariable = "HPCPROF_SOCKET";
// "FROM UNTIL": the times on the node's clock that --delay and --duration come to.
constexpr const char* kWindowVariable = "HPCPROF_WINDOW";

// Null where it is unset or empty.
inline const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

}  // namespace hpcprof
