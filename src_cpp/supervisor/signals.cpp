#include "supervisor/signals.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "supervisor/process_state.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {
namespace {

constexpr const char* kKeptPreloadVariable = "HPCPROF_KEPT_PRELOAD";

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

bool has_other_threads() {
  struct stat threads;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink > 3;  // two, and one for each thread
}

// SIGCONT and the stop signals discard each other where they are pending, at the witness too. So one that has been
// overtaken may look as if it came to the supervisor alone, and passing it on would undo its successor.
bool is_overtaken(int number) {
  sigset_t pending;
  sigpending(&pending);
  if (number != SIGCONT) return is_stop(number) && sigismember(&pending, SIGCONT);
  return sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) || sigismember(&pending, SIGTTOU);
}

void suffer(int number) {
  const sigset_t set = only(number);
  signal(number, SIG_DFL);
  raise(number);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

}  // namespace

void shed_foreign_threads(char** argv) {
  if (const char* kept = variable(kKeptPreloadVariable)) {
    setenv("LD_PRELOAD", kept, 1);
    unsetenv(kKeptPreloadVariable);
    return;
  }
  const char* preload = variable("LD_PRELOAD");
  const char* self = preload && has_other_threads() ? realpath("/proc/self/exe", nullptr) : nullptr;
  if (!self || setenv(kKeptPreloadVariable, preload, 1) != 0) return;
  unsetenv("LD_PRELOAD");
  execv(self, argv);
  shed_foreign_threads(argv);  // puts the variable back
}

InheritedSignals block_signals() {
  InheritedSignals inherited;
  const sigset_t all = all_signals();
  sigprocmask(SIG_SETMASK, &all, &inherited.mask);
  struct sigaction by_default{};
  sigaction(SIGCHLD, &by_default, &inherited.child_action);  // were it ignored, there would be no exit status
  return inherited;
}

int SignalRelay::step() {
  if (witness_.in_group() && getpgid(application_) != getpgrp()) witness_.leave_group();
  siginfo_t signal;
  const int number = next(signal, {should_stop_ ? 0 : 1, 0});  // before stopping, which would discard a SIGCONT
  if (number < 0) {
    if (should_stop_ && errno == EAGAIN) stop_too();
    return 0;
  }
  if (number == SIGCONT) should_stop_ = false;
  if (is_stop(number) && stopped_by_) should_stop_ = true;
  if (number != SIGCHLD) pass_on(signal);
  return number;
}

// The kernel hands out the lowest number first, so a signal could wait behind later ones until the next of its kind
// merged with it. Here those that were pending together are all taken before any that came since. SIGCONT is
// first: the job is stopped until then, and a later stop must not be undone by it.
int SignalRelay::next(siginfo_t& signal, const timespec& patience) {
  const timespec at_once{};
  const sigset_t resumption = only(SIGCONT);
  int number = sigtimedwait(&resumption, &signal, &at_once);
  if (number < 0) number = sigtimedwait(&due_, &signal, &at_once);
  if (number < 0) {
    const sigset_t all = all_signals();
    if ((number = sigtimedwait(&all, &signal, &patience)) < 0) return number;
    sigpending(&due_);
  }
  sigdelset(&due_, number);
  return number;
}

void SignalRelay::note(int wait_status) {
  stopped_by_ = WIFSTOPPED(wait_status) ? WSTOPSIG(wait_status) : 0;
  should_stop_ = stopped_by_ != 0;
}

void SignalRelay::pass_on(const siginfo_t& signal) {
  const int number = signal.si_signo;
  if (signal.si_pid == getpid()) return;  // SIGPIPE from a message of our own
  if (number == SIGCONT && signal.si_pid == witness_.pid()) return;
  if (number == SIGCONT) witness_.wake();
  const bool to_everyone = witness_.also_received(number);
  if (is_overtaken(number)) {
    if (is_stop(number)) witness_.keep_sigcont();
    return;
  }
  if (signal.si_pid == application_) {
    if (!to_everyone) kill(getppid(), number);  // it meant its launcher
  } else if (!to_everyone || (witness_.in_group() && getpgid(application_) != getpgrp())) {
    signal.si_code == SI_QUEUE ? sigqueue(application_, number, signal.si_value) : kill(application_, number);
  }
}

// A shell takes the terminal back only when its own child stops. The application may then be continued or killed by
// its own process id, and only the witness can tell us.
void SignalRelay::stop_too() {
  should_stop_ = false;
  const bool will_be_woken = witness_.watch(application_) || is_stop(stopped_by_);
  const bool continued = is_overtaken(SIGTSTP);
  if (will_be_woken && !continued) suffer(stopped_by_);
  continued ? witness_.keep_sigcont() : witness_.rest();
}

void end_as(int wait_status) {
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const rlimit no_core{0, 0};  // ours would overwrite the application's
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  suffer(WTERMSIG(wait_status));
  _exit(128 + WTERMSIG(wait_status));  // as process 1 of a container, which cannot signal itself
}

}  // namespace hpcprof
