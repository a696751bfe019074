// Stands in for the application towards the launcher: passes signals on, and stops and ends as the application does.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "supervisor/children.hpp"
#include "supervisor/witness.hpp"

namespace hpcprof {

// A library in the user's LD_PRELOAD may have started threads in the supervisor, which would take its signals and die
// of them. Then this starts the supervisor again, with that variable kept aside for the application.
void shed_foreign_threads(char** argv);

// From here on signals are taken one at a time, and no disposition changes but SIGCHLD's.
InheritedSignals block_signals();

class SignalRelay {
 public:
  SignalRelay(pid_t application, Witness& witness) : application_(application), witness_(witness) {}

  // Deals with one signal, or none within a second. Returns its number, or 0.
  int step();

  // For each change of the application's state but its end.
  void note(int wait_status);

 private:
  int next(siginfo_t& signal, const timespec& patience);
  void pass_on(const siginfo_t& signal);
  void stop_too();

  const pid_t application_;
  Witness& witness_;
  sigset_t due_{};
  int stopped_by_ = 0;  // the signal, while the application is stopped
  bool should_stop_ = false;
};

[[noreturn]] void end_as(int wait_status);

}  // namespace hpcprof
