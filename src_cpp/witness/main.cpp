// The witness: see supervisor/witness.hpp. It is a program of its own, so that `pkill hpcprof` does not look like a
// signal to everyone. It starts with all signals blocked, and its standard input is its line to the supervisor.
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "supervisor/process_state.hpp"
#include "supervisor/witness.hpp"

namespace hpcprof {
namespace {

constexpr int kWatchPeriodMs = 200;

bool take(int number, const timespec& patience, pid_t supervisor) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, number);
  for (siginfo_t signal;;) {
    if (sigtimedwait(&wanted, &signal, &patience) < 0) {
      if (errno != EINTR) return false;
    } else if (signal.si_pid != supervisor) {
      return true;
    }
  }
}

// Until the next question.
void watch(pid_t application, pid_t supervisor) {
  for (pollfd line{STDIN_FILENO, POLLIN, 0}; poll(&line, 1, kWatchPeriodMs) <= 0;) {
    if (!is_stopped(application) && getppid() == supervisor) kill(supervisor, SIGCONT);
  }
}

void serve(pid_t supervisor) {
  bool set_aside = false;  // a SIGCONT from before the watch: an old one must not pass for the next
  for (Witness::Request request; read(STDIN_FILENO, &request, sizeof request) == sizeof request;) {
    Witness::Answer answer{request.serial, true};
    if (request.kind == Witness::kLeaveGroup) setpgid(0, 0);
    if (request.kind == Witness::kReceived) answer.yes = take(request.value, Witness::kGrace, supervisor);
    if (request.kind == Witness::kWatch) set_aside = take(SIGCONT, {}, supervisor);
    if (request.kind == Witness::kRest && request.value && set_aside) raise(SIGCONT);
    send(STDIN_FILENO, &answer, sizeof answer, MSG_NOSIGNAL);
    if (request.kind == Witness::kWatch) watch(request.value, supervisor);
  }
}

}  // namespace
}  // namespace hpcprof

int main() { hpcprof::serve(getppid()); }
