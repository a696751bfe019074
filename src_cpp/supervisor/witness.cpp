#include "supervisor/witness.hpp"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "supervisor/children.hpp"

namespace hpcprof {
namespace {

constexpr timespec kGrace{0, 100'000'000};
constexpr int kAnswerTimeoutMs = 2000;

[[noreturn]] void testify(int line) {
  prctl(PR_SET_NAME, "signal-witness");  // so that `pkill hpcprof` does not look like a signal to everyone
  close_all_but(line, line);
  close(STDERR_FILENO);
  for (int asked; read(line, &asked, sizeof asked) == sizeof asked;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, asked);
    int answer;
    while ((answer = sigtimedwait(&wanted, nullptr, &kGrace)) < 0 && errno == EINTR) {
    }
    send(line, &answer, sizeof answer, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

void Witness::start() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  if ((pid_ = fork()) == 0) testify(raise_descriptor(ends[1]));
  close(ends[1]);
  line_ = raise_descriptor(ends[0]);
}

void Witness::stop() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Witness::also_received(int signal_number) {
  int answer = 0;
  while (recv(line_, &answer, sizeof answer, MSG_DONTWAIT) > 0) {  // one that came too late
  }
  pollfd line{line_, POLLIN, 0};
  return send(line_, &signal_number, sizeof signal_number, MSG_NOSIGNAL) > 0 && poll(&line, 1, kAnswerTimeoutMs) > 0 &&
         recv(line_, &answer, sizeof answer, 0) > 0 && answer == signal_number;
}

}  // namespace hpcprof
