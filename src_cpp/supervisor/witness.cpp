#include "supervisor/witness.hpp"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "supervisor/children.hpp"
#include "supervisor/process_state.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {
namespace {

constexpr int kAnswerTimeoutMs = 2000;

}  // namespace

void Witness::start(const char* program, char** command) {
  int ends[2];
  if (!program || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  if ((pid_ = fork()) == 0) {
    const int line = raise_descriptor(ends[1]);
    close_all_but(line, line);
    dup2(line, STDIN_FILENO);
    close(STDERR_FILENO);
    // It shows the application's arguments, so that `pkill -f` finds both or neither.
    command[-1] = format("signal-witness");
    char* no_variables[] = {nullptr};
    execve(program, command - 1, no_variables);
    _exit(kInternalError);
  }
  close(ends[1]);
  line_ = raise_descriptor(ends[0]);
}

void Witness::leave_group() {
  tell(kLeaveGroup, 0);
  in_group_ = false;
}

void Witness::stop() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Witness::wake() {
  if (pid_ <= 0 || !is_stopped(pid_)) return;
  nanosleep(&kGrace, nullptr);  // its own SIGCONT may be on the way, and would merge with ours
  if (is_stopped(pid_)) kill(pid_, SIGCONT);
}

bool Witness::tell(Kind kind, int value) {
  const Request request{++serial_, kind, value};
  return send(line_, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool Witness::ask(Kind kind, int value) {
  if (!tell(kind, value)) return false;
  Answer answer{};
  for (pollfd line{line_, POLLIN, 0}; answer.serial != serial_;) {  // others came too late, or nobody waited for them
    if (poll(&line, 1, kAnswerTimeoutMs) <= 0 || recv(line_, &answer, sizeof answer, 0) <= 0) return false;
  }
  return answer.yes;
}

}  // namespace hpcprof
