// Tells whether a signal went to the supervisor alone.
//
// mpirun, a terminal and some Slurm set-ups signal every process; Slurm with cgroups signals only its task. The
// application must get the signal once either way. So a process that does nothing else sits beside it, and is asked.
#pragma once

#include <sys/types.h>

namespace hpcprof {

class Witness {
 public:
  // All signals must be blocked.
  void start();
  void stop();

  // Waits a moment for it, since a launcher signals one process after another.
  bool also_received(int signal_number);

 private:
  pid_t pid_ = -1;
  int line_ = -1;
};

}  // namespace hpcprof
