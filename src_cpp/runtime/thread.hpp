// What probes call to record: a thread's ring, its names, and the scope of one intercepted call.
#pragma once

#include "ring/writer.hpp"
#include "runtime/process.hpp"
#include "runtime/window.hpp"

// Thread-local state that is read on every event. The default model would call into the dynamic loader for it.
#define HPCPROF_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

namespace hpcprof {

// Text that lasts as long as the process, such as a function's name. It crosses each ring once.
struct Name {
  const char* text;
  std::atomic<uint32_t> slot{kEmptySlot};
};

// All zeros is a thread that has no ring yet, which is how the child of a fork finds it.
class Thread {
 public:
  // Null if this process is not being recorded. Otherwise it can always be written to, if only to count the loss.
  static Thread* current() {
    Thread* thread = attached();
    return __builtin_expect(thread != nullptr, true) ? thread : attach();
  }

  // Null unless this thread has its ring already.
  static Thread* attached() { return current_ && current_->ring_.attached() ? current_ : nullptr; }

  // Whether any thread has recorded, since the last fork.
  static bool any();

  int32_t id() const { return id_; }

  // The value for a text column.
  uint32_t name(Name& name) {
    const uint32_t slot = name.slot.load(std::memory_order_relaxed);
    return __builtin_expect(defined_[slot], true) ? slot : define(name);
  }

  // The same for text of any lifetime. It holds until `scratch`, below kScratchSlots, is next used on this thread:
  // so write the row at once, and do not use it for a Call.
  uint32_t text(uint32_t scratch, std::string_view text, Priority priority = Priority::kEvent) {
    if (text.empty()) return kEmptySlot;
    return ring_.text(kFirstScratchSlot + scratch, text, priority) ? kFirstScratchSlot + scratch : kLostSlot;
  }

  // Times come from now(), unless `unit` says that they are already on the node's clock.
  template <class Row>
  void write(const Row& row, TimeUnit unit = settings.unit) {
    if (wanted<Row>() && window::keeps(row, unit)) ring_.row(row, unit);
  }

  // An event that may end on another thread, or never. Its times come from now(), and `key` is unique in its table.
  template <class Row>
  void begin(uint64_t key, const Row& row) {
    ring_.begin(key, row, settings.unit);
  }

  template <class Row>
  void end(uint64_t key) {
    ring_.end(Row::kTable, key, now(), settings.unit, window::closed_since(settings.unit));
  }

  // Tells the recorder about this process. "library.<source>" is a version, and "warning" a sentence for the report.
  void note(std::string_view key, std::string_view value);

  RingWriter& ring() { return ring_; }

 private:
  __attribute__((noinline)) static Thread* attach();
  static void release(void* thread);
  static void forget_after_fork();
  __attribute__((noinline, cold)) uint32_t define(Name& name);

  static inline HPCPROF_THREAD_LOCAL Thread* current_ = nullptr;

  RingWriter ring_;
  int32_t id_;
  int64_t next_attempt_ns_;
  Thread* next_idle_;
  bool defined_[kSlotCount];
};

// A value for `correlation` that no other call of this process has, whichever probe records it.
inline int64_t next_correlation() {
  static std::atomic<int64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

// One intercepted call. Fill in what is known, begin(), call the library, end(), fill in the rest.
// From begin() to end() the recorder can see it, should it hang or crash.
template <class Row>
class Call {
 public:
  Call(Thread& thread, Name& name, const void* site) : thread(thread) {
    row.name = thread.name(name);
    row.tid = thread.id();
    row.site = reinterpret_cast<uintptr_t>(site);
  }
  ~Call() { thread.write(row); }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  void begin() {
    window::is_open();
    row.start = now();
    if (wanted<Row>()) outer_ = thread.ring().enter(row, settings.unit);
  }

  void end() {
    row.end = now();
    thread.ring().leave(outer_);
  }

  Thread& thread;
  Row row;

 private:
  uint32_t outer_ = kMaxOpenCalls;
};

// Tells the application's calls to a library from those that the library, or another tool, makes in serving them.
// `marker` is a thread-local of the probe. It points into the stack rather than being a flag, so that a call left by
// an exception or longjmp, which run no destructor here, does not silence the probe for good.
class Outermost {
 public:
  // `callers_frame` is for a probe whose wrappers differ in how deep they keep this object.
  explicit Outermost(const void*& marker, const void* callers_frame = nullptr)
      : marker_(marker), outermost_(!marker || abandoned(callers_frame ? callers_frame : this)) {
    if (outermost_) marker_ = this;
  }
  ~Outermost() {
    if (outermost_) marker_ = nullptr;
  }
  explicit operator bool() const { return outermost_; }

 private:
  __attribute__((noinline)) bool abandoned(const void* depth) const {
    if (depth < marker_ && static_cast<const Outermost*>(marker_)->canary_ == ~reinterpret_cast<uintptr_t>(marker_)) {
      return false;
    }
    if (Thread* thread = Thread::current()) thread->ring().abandon_open_calls();
    return true;
  }

  const void*& marker_;
  const volatile uintptr_t canary_ = ~reinterpret_cast<uintptr_t>(this);
  bool outermost_;
};

}  // namespace hpcprof
