// The supervisor: the launcher's task, and the parent of the application and of the recorder.
//
// It keeps the launcher's descriptors open, unused, until the recorder is done: Hydra kills the job as soon as the last
// copy of PMI_FD closes on a rank that has not finalised.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "supervisor/arguments.hpp"
#include "supervisor/children.hpp"
#include "supervisor/environment.hpp"
#include "supervisor/installation.hpp"
#include "supervisor/util.hpp"
#include "supervisor/witness.hpp"

namespace hpcprof {
namespace {

constexpr int64_t kRecorderTimeoutNs = 60 * kSecond;  // it may still be starting, from a busy file system
constexpr int kRecorderExplainedItself = 3;

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

// From here on signals are taken one at a time with sigtimedwait, and no disposition changes but SIGCHLD's.
InheritedSignals block_signals() {
  InheritedSignals inherited;
  const sigset_t all = all_signals();
  sigprocmask(SIG_SETMASK, &all, &inherited.mask);
  struct sigaction by_default{};
  sigaction(SIGCHLD, &by_default, &inherited.child_action);  // were it ignored, there would be no exit status
  return inherited;
}

void reap_recorder(RecorderProcess& recorder) {
  int status;
  if (!recorder.pid || waitpid(recorder.pid, &status, WNOHANG) <= 0) return;
  recorder.pid = 0;
  if (WIFSIGNALED(status)) {
    say(format("the recorder died (%s); the job goes on, unrecorded from here", strsignal(WTERMSIG(status))));
  } else if (WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != kRecorderExplainedItself) {
    say("the recorder failed; the job goes on, unrecorded from here");
  }
}

void pass_on(const siginfo_t& signal, pid_t application, Witness& witness) {
  if (signal.si_pid == getpid()) return;  // SIGPIPE from a message of our own
  const bool to_everyone = witness.also_received(signal.si_signo);
  if (signal.si_pid == application) {
    if (!to_everyone) kill(getppid(), signal.si_signo);  // it meant its launcher
  } else if (!to_everyone || (witness.in_group() && getpgid(application) != getpgrp())) {
    signal.si_code == SI_QUEUE ? sigqueue(application, signal.si_signo, signal.si_value)
                               : kill(application, signal.si_signo);
  }
}

// Returns the application's wait status.
int supervise(pid_t application, RecorderProcess& recorder, Witness& witness) {
  const sigset_t all = all_signals();
  bool asked_to_stop = false, stopped = false;
  for (;;) {
    siginfo_t signal;
    if (witness.in_group() && getpgid(application) != getpgrp()) witness.leave_group();
    const timespec a_second{1, 0};
    const int number = sigtimedwait(&all, &signal, &a_second);
    if (number < 0) continue;
    if (number != SIGCHLD) pass_on(signal, application, witness);
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) asked_to_stop = true;
    if (number == SIGCONT) asked_to_stop = false;
    for (int status; waitpid(application, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0;) {
      if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
      stopped = WIFSTOPPED(status);
    }
    reap_recorder(recorder);
    if (asked_to_stop && stopped) {  // a shell takes the terminal back only when its own child stops
      asked_to_stop = false;
      raise(SIGSTOP);
    }
  }
}

void finish_recording(RecorderProcess& recorder, int status) {
  const int64_t end_ns = node_ns();
  const char* message = format("%lld %d", static_cast<long long>(end_ns), status);
  send(recorder.control, message, std::strlen(message), MSG_NOSIGNAL);
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  for (const timespec a_while{1, 0}; reap_recorder(recorder), recorder.pid; sigtimedwait(&child, nullptr, &a_while)) {
    if (node_ns() - end_ns > kRecorderTimeoutNs) {
      say("the recorder did not finish within a minute; its file holds what it last flushed");
      kill(recorder.pid, SIGKILL);
      return;
    }
  }
}

[[noreturn]] void end_as(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  const rlimit no_core{0, 0};  // ours would overwrite the application's
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, WTERMSIG(status));
  signal(WTERMSIG(status), SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
  raise(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));  // as process 1 of a container, which cannot signal itself
}

}  // namespace
}  // namespace hpcprof

int main(int, char** argv) {
  using namespace hpcprof;
  char** command = parse_arguments(argv);
  const char* library = native_file("libhpcprof.so");
  const Listener listener = library ? open_listener() : Listener{};
  if (!listener.name) say("the job runs unrecorded");

  const InheritedSignals inherited = block_signals();
  const ClockAnchor start = read_anchor();
  set_window(start.ns);
  const pid_t application = start_application(command, inherited, listener.name ? library : nullptr, listener.name);
  Witness witness;
  witness.start(library ? native_file("signal-witness") : nullptr, command);
  RecorderProcess recorder = listener.name ? start_recorder(command, listener.descriptor, start) : RecorderProcess{};

  const int status = supervise(application, recorder, witness);
  finish_recording(recorder, status);
  witness.stop();
  end_as(status);
}
