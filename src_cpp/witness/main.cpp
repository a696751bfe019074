// The witness: see supervisor/witness.hpp. It is a program of its own, so that `pkill hpcprof` does not look like a
// signal to everyone. It starts with all signals blocked, and its standard input is its line to the supervisor.
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "supervisor/witness.hpp"

int main() {
  constexpr timespec kGrace{0, 100'000'000};
  for (int asked; read(STDIN_FILENO, &asked, sizeof asked) == sizeof asked;) {
    if (asked == hpcprof::Witness::kLeaveGroup) {
      setpgid(0, 0);
      continue;
    }
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, asked);
    int answer;
    while ((answer = sigtimedwait(&wanted, nullptr, &kGrace)) < 0 && errno == EINTR) {
    }
    send(STDIN_FILENO, &answer, sizeof answer, MSG_NOSIGNAL);
  }
}
