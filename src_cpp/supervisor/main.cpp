// The supervisor: the launcher's task, and the parent of the application and of the recorder.
//
// It keeps the launcher's descriptors open, unused, until the recorder is done: Hydra kills the job as soon as the last
// copy of PMI_FD closes on a rank that has not finalised.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <initializer_list>

#include "probes/container/runtimes.hpp"
#include "supervisor/arguments.hpp"
#include "supervisor/children.hpp"
#include "supervisor/environment.hpp"
#include "supervisor/installation.hpp"
#include "supervisor/signals.hpp"
#include "supervisor/util.hpp"
#include "supervisor/witness.hpp"

namespace hpcprof {
namespace {

constexpr int64_t kRecorderTimeoutNs = 60 * kSecond;  // it may still be starting, from a busy file system
constexpr int kRecorderExplainedItself = 3;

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

// Returns the application's wait status.
int supervise(pid_t application, RecorderProcess& recorder, Witness& witness) {
  for (SignalRelay relay(application, witness);;) {
    if (relay.step() == SIGCONT && recorder.pid) kill(recorder.pid, SIGCONT);  // it may have been stopped with us
    for (int status; waitpid(application, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0; relay.note(status)) {
      if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
    }
    reap_recorder(recorder);
  }
}

// Its tasks are usually on other nodes, and the user should not learn that from the report, hours later.
void warn_of_srun(const char* program) {
  const char* slash = std::strrchr(program, '/');
  if (equal(slash ? slash + 1 : program, "srun")) {
    say("in front of srun, only tasks on this node are recorded: `srun hpcprof ./app` records all");
  }
}

// By the innermost launcher's word.
bool is_first_rank() {
  for (const char* name :
       {"OMPI_COMM_WORLD_RANK", "PALS_RANKID", "PMI_RANK", "FLUX_TASK_RANK", "PMIX_RANK", "SLURM_PROCID"}) {
    if (const char* rank = variable(name)) return equal(rank, "0");
  }
  return true;
}

// The probes would stay out of a container by themselves, but they do not load in a static or a setuid runtime.
bool is_within_reach(char** command, const char* library) {
  const container::Entry entry = container::examine(*command, command + 1, library);
  if (entry.advice && is_first_rank()) say(entry.advice);
  if (!entry.out_of_reach) warn_of_srun(*command);
  return !entry.out_of_reach;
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

}  // namespace
}  // namespace hpcprof

int main(int, char** argv) {
  using namespace hpcprof;
  char** command = parse_arguments(argv);
  shed_foreign_threads(argv);
  const char* library = probe_library();
  const Listener listener = library ? open_listener() : Listener{};
  if (!listener.name) say("the job runs unrecorded");

  const InheritedSignals inherited = block_signals();
  const char* probes = listener.name && is_within_reach(command, library) ? library : nullptr;
  const ClockAnchor start = read_anchor();
  set_window(start.ns);
  const pid_t application = start_application(command, inherited, probes, listener.name);
  Witness witness;
  witness.start(library ? native_file("signal-witness") : nullptr, command);
  RecorderProcess recorder = listener.name ? start_recorder(command, listener.descriptor, start) : RecorderProcess{};

  const int status = supervise(application, recorder, witness);
  finish_recording(recorder, status);
  witness.stop();
  end_as(status);
}
