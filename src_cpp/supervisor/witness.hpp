// Tells whether a signal went to the supervisor alone.
//
// mpirun, a terminal and some Slurm set-ups signal every process; Slurm with cgroups signals only its task. The
// application must get the signal once either way. So a process that does nothing else sits beside it, and is asked.
#pragma once

#include <sys/types.h>

namespace hpcprof {

class Witness {
 public:
  static constexpr int kLeaveGroup = 0;  // in place of a signal's number

  // All signals must be blocked. `command` is the end of the supervisor's own arguments.
  void start(const char* program, char** command);
  void stop();

  // For when the application has left the process group: a signal to the group then reaches neither.
  void leave_group();
  bool in_group() const { return in_group_; }

  // Waits a moment for it, since a launcher signals one process after another.
  bool also_received(int signal_number);

 private:
  pid_t pid_ = -1;
  int line_ = -1;
  bool in_group_ = true;
};

}  // namespace hpcprof
