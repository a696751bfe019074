// Tells whether a signal went to the supervisor alone.
//
// mpirun, a terminal and some Slurm set-ups signal every process; Slurm with cgroups signals only its task. The
// application must get the signal once either way. So a process that does nothing else sits beside it, and is asked.
// It also keeps watch while the supervisor is stopped.
#pragma once

#include <sys/types.h>

#include <ctime>

namespace hpcprof {

class Witness {
 public:
  // How long a launcher may take from one process to the next.
  static constexpr timespec kGrace{0, 100'000'000};

  enum Kind { kReceived, kLeaveGroup, kWatch, kRest, kKeepSigcont };
  struct Request {
    int serial;
    Kind kind;
    int value;
  };
  struct Answer {
    int serial;
    int yes;
  };

  // All signals must be blocked. `command` is the end of the supervisor's own arguments.
  void start(const char* program, char** command);
  void stop();
  pid_t pid() const { return pid_; }

  // For when the application has left the process group: a signal to the group then reaches neither.
  void leave_group();
  bool in_group() const { return in_group_; }

  // Waits a moment for it, since a launcher signals one process after another.
  bool also_received(int signal_number) { return ask(kReceived, signal_number); }

  // Until `rest`, it sends the supervisor SIGCONT whenever the application is not stopped. False if it is not there.
  bool watch(pid_t application) { return ask(kWatch, application); }
  void rest() { tell(kRest, 0); }

  // A stop discards the supervisor's SIGCONT, so a watch or a question about a stop signal takes the witness's too.
  // This gives it back, and ends the watch: for when the SIGCONT is the newer, and the witness will be asked about it.
  void keep_sigcont() { tell(kKeepSigcont, 0); }

  // For when all were stopped, and only the supervisor was continued.
  void wake();

 private:
  bool tell(Kind kind, int value);
  bool ask(Kind kind, int value);

  pid_t pid_ = -1;
  int line_ = -1;
  int serial_ = 0;
  bool in_group_ = true;
};

}  // namespace hpcprof
