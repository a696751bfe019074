#include "probes/caliper/regions.hpp"

#include <algorithm>

#include "runtime/containers.hpp"
#include "runtime/ranges.hpp"

namespace hpcprof::caliper {
namespace {

constexpr size_t kMaxEntries = 4096;
constexpr size_t kMaxUnrecordedAttributes = 4096;
constexpr std::string_view kIterationPrefix = "iteration#", kLoop = "loop";

struct Entry {
  const void* attribute;
  uint64_t name_hash;
  uint64_t key;  // 0: no range is open, but the attribute has a value, which the program may yet end
  uint64_t task;
  int32_t depth;  // negative: not nested with the others
  bool is_iteration;
};

// The open values of one scope, oldest first. Not quite a stack, since some attributes may overlap others.
struct Entries {
  Array<Entry> list;
  HashMap<uint64_t> unrecorded;  // by attribute: how many began with the list full, and must take the next ends
};

HPCPROF_THREAD_LOCAL Entries thread_entries;
HPCPROF_THREAD_LOCAL uint64_t thread_task;
Entries process_entries, task_entries;
Mutex mutex;  // for those two
std::atomic<bool> changing;
std::atomic<uint64_t> last_task;

void release_at_thread_exit() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t key;
  static bool has_key;
  pthread_once(&once, [] {
    has_key = pthread_key_create(&key, [](void*) {
                thread_entries.list.release();
                thread_entries.unrecorded.release();
              }) == 0;
  });
  if (has_key) pthread_setspecific(key, &thread_entries);
}

Scope scope_of(int properties) {
  const int scope = properties & kScopeMask;
  return scope == kProcessScope ? Scope::kProcess : scope == kTaskScope ? Scope::kTask : Scope::kThread;
}

// A number goes in the payload, so that a million iterations have one name.
Marker marker_for(const Subject& subject, const Value& value) {
  const Text attribute(subject.name.data(), subject.name.size());
  Marker marker{MarkerSource::kCaliper, nullptr, attribute};
  const Type type = value.type;
  if (type == kString) marker.name = Text(value.text.data(), value.text.size()), marker.category = attribute;
  if (type == kInt) marker.payload_type = PayloadType::kSigned;
  if (type == kUint || type == kAddress) marker.payload_type = PayloadType::kUnsigned;
  if (type == kDouble) marker.payload_type = PayloadType::kReal;
  if (marker.payload_type != PayloadType::kNone) marker.payload = value.bits;
  return marker;
}

// One change of one attribute. It holds the entries of that attribute's scope meanwhile.
class Change {
 public:
  explicit Change(const Subject& subject)
      : subject_(subject),
        scope_(scope_of(subject.properties)),
        lock_(mutex, scope_ != Scope::kThread),
        entries_(scope_ == Scope::kThread    ? thread_entries
                 : scope_ == Scope::kProcess ? process_entries
                                             : task_entries) {
    if (scope_ != Scope::kThread) changing = true;
    // Caliper has no name for a task, so the thread that begins a range stands for it.
    if (scope_ == Scope::kTask) task_ = thread_task ? thread_task : thread_task = ++last_task;
  }
  ~Change() {
    if (scope_ != Scope::kThread) changing = false;
  }

  // The calling thread's own comes first. With `anywhere`, a task may have moved here from another.
  Entry* find(const Value* value, bool anywhere) const {
    const uint64_t hash = value ? hash_text(value->text) : 0;
    Entry* elsewhere = nullptr;
    for (Entry* entry = entries_.list.end(); entry != entries_.list.begin();) {
      if ((--entry)->attribute != subject_.identity || (value && entry->name_hash != hash)) continue;
      if (entry->task == task_) return entry;
      if (anywhere && !elsewhere) elsewhere = entry;
    }
    return elsewhere;
  }

  void add(const Value& value, bool as_range) {
    Array<Entry>& list = entries_.list;
    if (scope_ == Scope::kThread && !list.begin()) release_at_thread_exit();
    const bool nests = as_range && !(subject_.properties & kUnaligned);
    const bool is_iteration = subject_.name.compare(0, kIterationPrefix.size(), kIterationPrefix) == 0;
    const Entry entry{subject_.identity, hash_text(value.text), 0, task_, nests ? next_depth() : -1, is_iteration};
    if (list.size() >= kMaxEntries || !list.push(entry)) return drop();
    const Marker marker = marker_for(subject_, value);
    if (!as_range) return ranges::mark(marker);
    const Scope scope = nests || scope_ != Scope::kThread ? scope_ : Scope::kDetached;
    list.back().key = ranges::start(marker, scope, task_, nests ? entry.depth : 0);
  }

  void remove(Entry* entry) {
    Array<Entry>& list = entries_.list;
    // In C, `break` skips the end of an iteration, which Caliper does not mind.
    for (Entry* inner = list.end() - 1; subject_.name == kLoop && inner != entry; --inner) {
      if (!inner->is_iteration || inner->task != entry->task) continue;
      ranges::end(inner->key);
      inner->key = 0;
      inner->depth = -1;
    }
    ranges::end(entry->key);
    std::copy(entry + 1, list.end(), entry);
    list.pop();
  }

  bool remove_unrecorded() {
    uint64_t* count = entries_.unrecorded.find(identity());
    if (count && --*count == 0) entries_.unrecorded.erase(identity());
    return count;
  }

 private:
  uint64_t identity() const { return reinterpret_cast<uintptr_t>(subject_.identity); }

  int32_t next_depth() const {
    for (const Entry* entry = entries_.list.end(); entry != entries_.list.begin();) {
      if ((--entry)->depth >= 0 && entry->task == task_) return entry->depth + 1;
    }
    return 0;
  }

  void drop() {
    if (uint64_t* count = entries_.unrecorded.insert(identity(), kMaxUnrecordedAttributes)) ++*count;
    if (Thread* thread = wanted<MarkerApiRow>() ? Thread::current() : nullptr) thread->ring().drop();
  }

  KeepErrno keep_;
  const Subject& subject_;
  const Scope scope_;
  Lock lock_;
  Entries& entries_;
  uint64_t task_ = 0;
};

}  // namespace

void begin(const Subject& subject, const Value& value) {
  Change change(subject);
  if (subject.properties & kAsValue && !change.remove_unrecorded()) {
    if (Entry* previous = change.find(nullptr, false)) change.remove(previous);
  }
  change.add(value, true);
}

// Programs set an attribute to step from phase to phase, but also to state a fact, which they never end.
void set(const Subject& subject, const Value& value) {
  Change change(subject);
  Entry* previous = change.remove_unrecorded() ? nullptr : change.find(nullptr, false);
  const bool is_phase = (previous && previous->key) || subject.properties & kNested ||
                        (value.type == kString && !(subject.properties & kUnaligned));
  if (previous) change.remove(previous);
  change.add(value, is_phase);
}

bool end(const Subject& subject, const Value* value) {
  Change change(subject);
  if (change.remove_unrecorded()) return true;
  Entry* entry = change.find(value, true);
  entry ? change.remove(entry) : ranges::count_unmatched_pop();
  return entry;
}

void keep_regions_across_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    mutex.reset();
    if (changing.exchange(false)) process_entries = task_entries = {};  // not freed: they may be half changed
  });
}

}  // namespace hpcprof::caliper
