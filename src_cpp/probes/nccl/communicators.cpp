#include "probes/nccl/communicators.hpp"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runtime/containers.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::nccl {
namespace {

constexpr size_t kMaxHandles = 1 << 16;
constexpr size_t kMaxCounters = 1 << 20;  // of all handles together
constexpr size_t kMaxExpected = 1024;

struct Entry {
  Member member;
  HashMap<int64_t> counters;
};

struct Expected {
  Comm* place;
  Member member;
};

Mutex mutex;
HashMap<Entry> entries;
size_t counter_total;
HashMap<uint32_t> unique_id_uses;
Array<Expected> expected;
std::atomic<bool> any_expected;

uint64_t key_of(Comm comm) { return reinterpret_cast<uintptr_t>(comm); }

void erase(Comm comm) {
  if (Entry* entry = entries.find(key_of(comm))) {
    counter_total -= entry->counters.size();
    entry->counters.release();
    entries.erase(key_of(comm));
  }
}

void insert(Comm comm, const Member& member) {
  if (Entry* entry = entries.insert(key_of(comm), kMaxHandles)) entry->member = member;
}

template <class Predicate>
void drop_expected(Predicate is_over) {
  (void)expected.resize(std::remove_if(expected.begin(), expected.end(), is_over) - expected.begin());
  any_expected = !expected.empty();
}

// The application may free a place once the library has filled it, so the kernel does the reading.
class CarefulReader {
 public:
  CarefulReader() : open_(pipe2(ends_, O_CLOEXEC | O_NONBLOCK) == 0) {}
  ~CarefulReader() {
    if (open_) close(ends_[0]), close(ends_[1]);
  }
  explicit operator bool() const { return open_; }

  bool read(const Comm* place, Comm& value) const {
    const ssize_t written = write(ends_[1], place, sizeof value);
    return written > 0 && ::read(ends_[0], &value, sizeof value) == sizeof value;
  }

 private:
  int ends_[2];
  bool open_;
};

}  // namespace

bool find_member(Comm comm, Member& member) {
  Lock lock(mutex);
  const Entry* entry = entries.find(key_of(comm));
  if (entry) member = entry->member;
  return entry;
}

void add_member(Comm comm, const Member& member) {
  Lock lock(mutex);
  erase(comm);
  insert(comm, member);
}

void update_member(Comm comm, const Member& member) {
  Lock lock(mutex);
  if (Entry* entry = entries.find(key_of(comm))) entry->member = member;
}

void remove_member(Comm comm) {
  Lock lock(mutex);
  erase(comm);
}

void expect_member(Comm* place, const Member& member) {
  Lock lock(mutex);
  const Comm* oldest = expected.size() >= kMaxExpected ? expected[0].place : nullptr;
  drop_expected([&](const Expected& other) { return other.place == place || other.place == oldest; });
  if (expected.push({place, member})) any_expected = true;
}

void collect_expected_members() {
  if (!any_expected.load(std::memory_order_relaxed)) return;
  KeepErrno keep;
  const CarefulReader reader;
  if (!reader) return;
  Lock lock(mutex);
  drop_expected([&](const Expected& one) {
    Comm comm = nullptr;
    if (!reader.read(one.place, comm)) return true;
    if (comm && !entries.find(key_of(comm))) insert(comm, one.member);
    return comm != nullptr;
  });
}

int64_t count(Comm comm, Counter counter, uint64_t detail, int step) {
  Lock lock(mutex);
  Entry* entry = entries.find(key_of(comm));
  if (!entry || !entry->member.countable) return -1;
  const size_t before = entry->counters.size();
  const uint64_t key = detail << 8 | (static_cast<uint64_t>(counter) + 1);
  int64_t* value = entry->counters.insert(key, before + (counter_total < kMaxCounters));
  counter_total += entry->counters.size() - before;
  if (value) return (*value += step) - step;
  // A counter that started late would give wrong numbers.
  entry->member.countable = false;
  return -1;
}

uint64_t id_from(const UniqueId& unique, int size, int rank) {
  const uint64_t id = mix(hash_text({unique.bytes, sizeof unique.bytes}), size);
  // With NCCL_COMM_ID set, every unique id is the same.
  Lock lock(mutex);
  uint32_t* uses = unique_id_uses.insert(mix(id, rank), kMaxHandles);
  return mix(id, uses ? (*uses)++ : 0);
}

uint64_t local_id() {
  utsname node{};
  uname(&node);
  return mix(mix(mix(hash_text(node.nodename), getpid()), node_ns()), next_correlation());
}

// Another thread may have been changing them, so they are abandoned rather than freed.
void forget_members() {
  mutex.reset();
  entries = {};
  counter_total = 0;
  unique_id_uses = {};
  expected = {};
  any_expected = false;
}

}  // namespace hpcprof::nccl
