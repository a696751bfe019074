#include "runtime/thread.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "runtime/containers.hpp"
#include "runtime/modules.hpp"

namespace hpcprof {
namespace {

constexpr RingPolicy kPolicy{wake_collector, kSecond, 5 * kSecond};

pthread_once_t prepared = PTHREAD_ONCE_INIT;
pthread_key_t exit_key;
Mutex idle_mutex;
Thread* idle;  // of threads that have ended: a program with thousands of short threads needs few rings
std::atomic<uint32_t> next_slot{kFirstNameSlot};

// The supervisor learns only its own child's status. This is for the workers of `hpcprof mpirun ...`.
void note_exit(int status, void*) {
  char text[4];
  std::snprintf(text, sizeof text, "%d", status & 0xff);
  if (Thread* thread = Thread::any() ? Thread::current() : nullptr) thread->note("exit", text);
}

Thread* allocate() {
  void* memory = mmap(nullptr, sizeof(Thread), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
#ifdef MADV_WIPEONFORK
  madvise(memory, sizeof(Thread), MADV_WIPEONFORK);  // for forks that run no handlers
#endif
  return static_cast<Thread*>(memory);
}

}  // namespace

bool Thread::any() { return RingWriter::host_of_orphans.load(std::memory_order_relaxed); }

Thread* Thread::attach() {
  if (!settings.recording) return nullptr;
  KeepErrno keep;
  Thread* thread = current_;
  if (!thread) {
    pthread_once(&prepared, [] {
      pthread_key_create(&exit_key, release);
      pthread_atfork(nullptr, nullptr, forget_after_fork);
      on_exit(note_exit, nullptr);
    });
    {
      Lock lock(idle_mutex);
      if ((thread = idle)) idle = thread->next_idle_;
    }
    if (!thread && !(thread = allocate())) return nullptr;
    pthread_setspecific(exit_key, thread);
    current_ = thread;
    thread->id_ = 0;
  }
  if (!thread->id_) thread->id_ = static_cast<int32_t>(syscall(SYS_gettid));
  if (!thread->ring_.attached() && node_ns() >= thread->next_attempt_ns_) {
    thread->next_attempt_ns_ = node_ns() + kSecond;
    size_t bytes = settings.ring_bytes;
    if (RingHeader* header = create_ring(bytes)) {
      thread->ring_.attach(header, bytes / 8, &kPolicy);
      RingHeader* none = nullptr;
      if (RingWriter::host_of_orphans.compare_exchange_strong(none, header)) {
        describe_new_modules(*thread);
        window::announce();
      }
    } else if (!any()) {
      complain_of_no_ring();
    }
  }
  return thread;
}

void Thread::release(void* state) {
  auto* thread = static_cast<Thread*>(state);
  current_ = nullptr;
  thread->ring_.leave(0);
  Lock lock(idle_mutex);
  thread->next_idle_ = idle;
  idle = thread;
}

void Thread::forget_after_fork() {
  if (current_) std::memset(static_cast<void*>(current_), 0, sizeof(Thread));
  idle = nullptr;
  idle_mutex.reset();
  RingWriter::host_of_orphans = nullptr;
  forget_modules();
  window::forget_after_fork();
}

uint32_t Thread::define(Name& name) {
  uint32_t slot = name.slot.load(std::memory_order_relaxed);
  if (slot == kEmptySlot) {
    if (next_slot.load(std::memory_order_relaxed) >= kSlotCount) return kLostSlot;
    const uint32_t fresh = next_slot.fetch_add(1, std::memory_order_relaxed);
    if (fresh >= kSlotCount) return kLostSlot;
    if (name.slot.compare_exchange_strong(slot, fresh, std::memory_order_relaxed)) slot = fresh;
  }
  defined_[slot] = ring_.text(slot, name.text, Priority::kDescription);
  return defined_[slot] ? slot : kLostSlot;
}

void Thread::note(std::string_view key, std::string_view value) {
  NotesRow row;
  row.key = text(0, key, Priority::kDescription);
  row.value = text(1, value, Priority::kDescription);
  write(row);
}

}  // namespace hpcprof
