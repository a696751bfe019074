// What the supervisor tells the probes through the environment, besides the options.
#pragma once

#include <cstdlib>

namespace hpcprof {

// Names the recorder's abstract Unix socket. Each ring is sent over it as a memfd; an empty connection is a doorbell.
constexpr const char* kSocketVariable = "HPCPROF_SOCKET";
// "FROM UNTIL": the times on the node's clock that --delay and --duration come to.
constexpr const char* kWindowVariable = "HPCPROF_WINDOW";
// "0", until a worker of torchrun makes it "1" for the programs that it starts.
constexpr const char* kWorkerVariable = "HPCPROF_WORKER";

// Null where it is unset or empty.
inline const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

}  // namespace hpcprof
