// The wrappers, and the life of the library: found, initialised, finalised.
#include "probes/mpi/probe.hpp"

#include <cstdio>
#include <iterator>
#include <utility>

#include "probes/mpi/invocation.hpp"
#include "runtime/hooks.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::mpi {
namespace {

// In kLoaded calls get their names and times only: MPI_COMM_WORLD does not exist before MPI_Init or after
// MPI_Finalize, nor in a program that uses sessions alone.
enum class Stage { kUnseen, kUnsupported, kLoaded, kRunning };

// Every recorder flushes once a second, and a launcher kills them all when a rank aborts.
constexpr int64_t kAbortDelayNs = kSecond + kSecond / 4;

std::atomic<Stage> stage{Stage::kUnseen};
Mutex stage_mutex;
bool joined_late;  // the first hpcprof.Collector started after MPI_Init
HPCPROF_THREAD_LOCAL const void* inside_mpi;
HPCPROF_THREAD_LOCAL const void* outermost_site;

#define X(name, ...) k_##name,
enum Index { HPCPROF_MPI_FUNCTIONS(X) kFunctionCount };
#undef X

#define X(name, shown, ...) {shown},
Name names[] = {HPCPROF_MPI_FUNCTIONS(X)};
#undef X

#define X(name, shown, handler, role, mode, payload, large, count, ...) \
  {names[k_##name], handlers::handler, Role::role, Mode::mode, Payload::payload, large, count, {__VA_ARGS__}},
constexpr Function functions[] = {HPCPROF_MPI_FUNCTIONS(X)};
#undef X

// Those that programs call in their inner loops, and that can return within a microsecond.
constexpr Index kFrequent[] = {k_MPI_Send,      k_MPI_Recv,    k_MPI_Isend,   k_MPI_Irecv,   k_MPI_Sendrecv,
                               k_MPI_Iprobe,    k_MPI_Wait,    k_MPI_Waitall, k_MPI_Waitany, k_MPI_Test,
                               k_MPI_Testall,   k_MPI_Testany, k_MPI_Barrier, k_MPI_Bcast,   k_MPI_Reduce,
                               k_MPI_Allreduce, k_MPI_Put,     k_MPI_Get};

constexpr bool is_frequent(int function) {
  for (const Index frequent : kFrequent) {
    if (frequent == function) return true;
  }
  return false;
}

extern Hook hooks[2 * kFunctionCount];

void load_library(Thread& thread, const void* function) {
  Lock lock(stage_mutex);
  if (stage != Stage::kUnseen) return;
  KeepErrno keep;
  const bool known = library.load(function);
  char text[400];
  if (known) {
    std::snprintf(text, sizeof text, "%s (%s ABI)", library.version, library.name);
    thread.note("library.mpi", text);
  } else {
    tell("MPI calls are not recorded: the library (%s) has an ABI that hpcprof does not know",
         *library.version ? library.version : "one without a profiling interface");
  }
  stage = known ? Stage::kLoaded : Stage::kUnsupported;
}

// Also serves where we did not see MPI_Init, as when a library's constructor calls it.
void start_if_initialized(Thread& thread, bool late) {
  int initialized = 0, finalized = 0, threads = 0, rank = 0, size = 0;
  Lock lock(stage_mutex);
  library.initialized(&initialized);
  library.finalized(&finalized);
  if (stage != Stage::kLoaded || !initialized || finalized) return;
  library.query_thread(&threads);
  StateLock::needed = threads == library.thread_multiple;
  library.comm_rank(library.world, &rank);
  library.comm_size(library.world, &size);
  char text[32];
  std::snprintf(text, sizeof text, "%d %d", rank, size);
  thread.note("mpi.world", text);
  if ((joined_late = late)) thread.note("mpi.joined_late", "1");
  add_world_and_self(thread);
  stage = Stage::kRunning;
}

bool is_blocking_collective(const Function& function) {
  return function.mode == Mode::kBlocking &&
         (function.handler == handlers::collective || function.handler == handlers::duplicate ||
          function.handler == handlers::create_from_parent);
}

__attribute__((noinline)) int intercept(Word* arguments, const void* site, const void* callers_frame, int hook) {
  const Function& function = functions[hook / 2];
  void* next = hooks[hook].next.load(std::memory_order_relaxed);
  const Outermost outermost(inside_mpi, callers_frame);
  if (outermost) outermost_site = site;
  // Inside another call, one from the same code is the application's own, in an attribute callback or error handler.
  const bool wanted = outermost || (hook % 2 == 0 && in_same_object(site, outermost_site));
  Thread* thread = wanted ? Thread::current() : nullptr;
  if (thread && __builtin_expect(stage.load(std::memory_order_acquire) != Stage::kRunning, false)) {
    load_library(*thread, next);
    if (stage == Stage::kLoaded) start_if_initialized(*thread, settings.collection != 0);
    if (stage == Stage::kUnsupported) thread = nullptr;
  }
  if (!thread) {
    if (!wanted && hook / 2 == k_MPI_Abort) sleep_ns(kAbortDelayNs);  // from an error or signal handler
    return call_with_words(next, arguments, function.argument_count);
  }
  Invocation call(*thread, function, next, arguments, fortran_site ? fortran_site : site);
  const bool running = stage.load(std::memory_order_relaxed) == Stage::kRunning;
  if (__builtin_expect(joined_late, false) && running && call.has(Arg::kComm)) {
    adopt(*thread, call.handle(Arg::kComm), is_blocking_collective(function));
  }
  (running || function.handler == handlers::initialize ? function.handler : handlers::plain)(call);
  return call.result;
}

template <size_t>
using WordAt = Word;

// The usual case of `intercept`, compiled for one function: its handler is inlined and the table folded away.
// What it reaches only rarely is `noinline`, and takes no address in the Invocation, which would then stay in memory.
template <int kFunction, class... Words>
__attribute__((flatten, noinline)) int intercept_frequent(Words... words, Thread& thread, const void* site,
                                                          void* next) {
  const Outermost outermost(inside_mpi);
  outermost_site = site;
  Word arguments[kMaxArguments] = {words...};
  Invocation call(thread, functions[kFunction], next, arguments, fortran_site ? fortran_site : site);
  constexpr auto handler = functions[kFunction].handler;
  handler(call);
  return call.result;
}

template <int kHook, size_t... kPositions>
int wrapper(WordAt<kPositions>... words) {
  const void* site = __builtin_return_address(0);
  if constexpr (is_frequent(kHook / 2)) {
    Thread* thread = Thread::attached();
    if (thread && !inside_mpi && stage.load(std::memory_order_acquire) == Stage::kRunning && !joined_late) {
      void* next = hooks[kHook].next.load(std::memory_order_relaxed);
      return intercept_frequent<kHook / 2, WordAt<kPositions>...>(words..., *thread, site, next);
    }
  }
  Word arguments[kMaxArguments] = {words...};
  return intercept(arguments, site, __builtin_dwarf_cfa(), kHook);
}

template <int kHook, size_t... kPositions>
constexpr auto wrapper_for(std::index_sequence<kPositions...>) {
  return &wrapper<kHook, kPositions...>;
}

// Fortran bindings call the PMPI_ names, and so does another tool between us and the library: hence `Outermost`.
#define WRAPPER(hook, count) reinterpret_cast<void*>(wrapper_for<hook>(std::make_index_sequence<count>()))
#define X(name, shown, handler, role, mode, payload, large, count, ...) \
  {#name, WRAPPER(2 * k_##name, count)}, {"P" #name, WRAPPER(2 * k_##name + 1, count)},
Hook hooks[] HPCPROF_HOOK_TABLE = {HPCPROF_MPI_FUNCTIONS(X)};
#undef X

}  // namespace

void handlers::plain(Invocation& call) { call.proceed(); }

void handlers::initialize(Invocation& call) {
  if (call.proceed()) start_if_initialized(call.thread, false);
}

void handlers::finalize(Invocation& call) {
  {
    StateLock lock;
    Communicator& world = find_communicator(Owner::kComm, library.world);
    call.row.comm = world.id;
    call.row.seq = world.next_collective();
    call.row.role = call.function.role;
  }
  if (call.proceed()) stage = Stage::kLoaded;
}

void handlers::abort(Invocation& call) {
  call.begin();
  sleep_ns(kAbortDelayNs);
  call.result = call.call_library();
  call.end();
}

// The standard gives a meaning to levels 0 and 1 only.
void handlers::control(Invocation& call) {
  if (call.integer(Arg::kLevel) == 1) window::resume();
  call.proceed();
  if (call.integer(Arg::kLevel) == 0) window::pause("MPI_Pcontrol");
}

void install() {
  add_hooks(hooks, std::size(hooks), "PMPI_Init");
  install_fortran_entries();
}

}  // namespace hpcprof::mpi
