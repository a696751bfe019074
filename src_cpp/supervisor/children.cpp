#include "supervisor/children.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <initializer_list>

#include "ring/format.hpp"
#include "runtime/containers.hpp"
#include "supervisor/environment.hpp"
#include "supervisor/installation.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {

int raise_descriptor(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int raised = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(descriptor);
  return raised;
}

void close_all_but(int first, int second) {
  if (DIR* folder = opendir("/proc/self/fd")) {
    while (const dirent* entry = readdir(folder)) {
      const int number = std::atoi(entry->d_name);
      if (number > STDERR_FILENO && number != first && number != second && number != dirfd(folder)) close(number);
    }
    closedir(folder);
  }
  const int nothing = raise_descriptor(open("/dev/null", O_RDWR));
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) dup2(nothing, STDERR_FILENO);
  close(nothing);
}

Listener open_listener() {
  // An abstract name crosses mount and pid namespaces, and nothing of it is left after a kill.
  const char* name = format("hpcprof-%d-%llx", getpid(), static_cast<unsigned long long>(node_ns()));
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::memcpy(address.sun_path + 1, name, std::strlen(name));
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + std::strlen(name));
  const int listener = raise_descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (listener >= 0 && bind(listener, reinterpret_cast<sockaddr*>(&address), length) == 0 &&
      listen(listener, 4096) == 0) {
    return {listener, name};
  }
  say(format("cannot open the recorder's socket: %s", std::strerror(errno)));
  return {};
}

pid_t start_application(char** command, const InheritedSignals& signals, const char* library, const char* socket_name) {
  int failure[2];
  const pid_t supervisor = getpid();
  const pid_t pid = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
  if (pid < 0) fail(126, format("cannot start %s: %s", *command, std::strerror(errno)));
  if (pid == 0) {
    // A launcher that kills its task means the application.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor) raise(SIGKILL);
    if (library) {
      inject_probes(library, socket_name);
      allow_stacks();
    }
    sigaction(SIGCHLD, &signals.child_action, nullptr);
    sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
    execvp(*command, command);
    const int error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 ? 0 : 127);
  }
  close(failure[1]);
  int error = 0;
  const bool failed = read(failure[0], &error, sizeof error) > 0;
  close(failure[0]);
  if (!failed) return pid;
  waitpid(pid, nullptr, 0);
  const bool unlisted = error == ENOENT && !std::strchr(*command, '/');
  fail(error == ENOENT ? 127 : 126, format("%s: %s", *command, unlisted ? "command not found" : std::strerror(error)));
}

RecorderProcess start_recorder(char** command, int listener, ClockAnchor start) {
  int control[2];
  const pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) == 0 ? fork() : -1;
  if (pid == 0) {
    const int own_end = raise_descriptor(control[1]);
    close_all_but(listener, own_end);
    fcntl(listener, F_SETFD, 0);
    fcntl(own_end, F_SETFD, 0);
    // What is sent to the whole job is for the application. The recorder ends when the supervisor says so.
    for (int number = 1; number < NSIG; ++number) {
      if (number != SIGCHLD) signal(number, SIG_IGN);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    unsetenv("LD_PRELOAD");
    unsetenv(kSocketVariable);
    Array<char*> words;
    bool whole = true;
    for (long long number : std::initializer_list<long long>{listener, own_end, start.ticks, start.ns}) {
      whole &= words.push(format("%lld", number));
    }
    do whole &= words.push(*command);
    while (*command++);
    if (whole) exec_python("hpcprof.record.main", words.begin());
    _exit(kInternalError);
  }
  if (pid < 0) say(format("cannot start the recorder, and the job goes on: %s", std::strerror(errno)));
  close(listener);  // so that the probes find it refused once the recorder is gone
  if (pid < 0) return {};
  close(control[1]);
  return {pid, raise_descriptor(control[0])};
}

}  // namespace hpcprof
