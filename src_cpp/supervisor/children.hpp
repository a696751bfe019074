// Starts the application and the recorder.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "ring/clock.hpp"

namespace hpcprof {

// What the launcher gave us, and the application must get.
struct InheritedSignals {
  sigset_t mask;
  struct sigaction child_action;
};

struct Listener {
  int descriptor = -1;
  const char* name = nullptr;
};

struct RecorderProcess {
  pid_t pid = 0;
  int control = -1;
};

// No descriptor, after a message, if it cannot be made.
Listener open_listener();

// With the probes if `library` is not null. Exits with 127 or 126, as a shell does, if APP cannot be started.
pid_t start_application(char** command, const InheritedSignals& signals, const char* library, const char* socket_name);

// Takes over the listener. No pid, after a message, if it cannot be started.
RecorderProcess start_recorder(char** command, int listener, ClockAnchor start);

// In a helper process: only standard error and the two given stay open. A launcher waits for its pipes to close.
void close_all_but(int first, int second);

// Above the standard streams, even where the launcher left one of those closed.
int raise_descriptor(int descriptor);

}  // namespace hpcprof
