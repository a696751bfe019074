// The witness: see supervisor/witness.hpp. It is a program of its own, so that `pkill hpcprof` does not look like a
// signal to everyone. It starts with all signals blocked, and its standard input is its line to the supervisor.
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "supervisor/process_state.hpp"
#include "supervisor/witness.hpp"

namespace hpcprof {
namespace {

constexpr int kWatchPeriodMs = 200;
constexpr int kPeriodsUntilStale = 5;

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

// A signal that came here alone, or too late for its question, would make the next of its kind look as if it went to
// everyone, and the application would never get that one. So those of `expiring` are dropped once the supervisor has
// slept on for a while, which it does not with a signal of its own. `arrivals` is their signalfd.
bool next_question(Witness::Request& request, const sigset_t& expiring, int arrivals, pid_t supervisor) {
  pollfd events[] = {{STDIN_FILENO, POLLIN, 0}, {arrivals, POLLIN, 0}};
  const auto asked = [&](int patience_ms) { return poll(events, 1, patience_ms) > 0; };
  while (poll(events, 2, -1), !asked(0)) {
    sigset_t held;
    sigpending(&held);
    sigandset(&held, &held, &expiring);
    for (int periods = 0; periods < kPeriodsUntilStale && !asked(kWatchPeriodMs);) {
      periods += state_of(supervisor) == 'S';
    }
    if (asked(0)) break;
    for (const timespec at_once{}; sigtimedwait(&held, nullptr, &at_once) > 0;) continue;
  }
  return read(STDIN_FILENO, &request, sizeof request) == sizeof request;
}

void serve(pid_t supervisor) {
  sigset_t expiring;
  sigfillset(&expiring);
  sigdelset(&expiring, SIGCONT);  // see Witness::keep_sigcont
  const int arrivals = signalfd(-1, &expiring, 0);
  bool set_aside = false;  // a SIGCONT from before a stop: an old one must not pass for the next
  for (Witness::Request request; next_question(request, expiring, arrivals, supervisor);) {
    Witness::Answer answer{request.serial, true};
    if (request.kind == Witness::kLeaveGroup) setpgid(0, 0);
    if (request.kind == Witness::kWatch || (request.kind == Witness::kReceived && is_stop(request.value))) {
      set_aside = take(SIGCONT, {}, supervisor);
    }
    if (request.kind == Witness::kReceived) answer.yes = take(request.value, Witness::kGrace, supervisor);
    if (request.kind == Witness::kKeepSigcont && set_aside) raise(SIGCONT);
    send(STDIN_FILENO, &answer, sizeof answer, MSG_NOSIGNAL);
    if (request.kind == Witness::kWatch) watch(request.value, supervisor);
  }
}

}  // namespace
}  // namespace hpcprof

int main() { hpcprof::serve(getppid()); }
