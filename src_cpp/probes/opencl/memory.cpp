#include "probes/opencl/memory.hpp"

namespace hpcprof::opencl {
namespace {

constexpr size_t kMaxEntries = 1024 * 1024;

struct Object {
  int64_t bytes;
  int64_t released_by;
  int32_t device;
};

HashMap<Object> objects;
HashMap<int64_t> mappings;
Array<Allocation> svm;  // by address
Name release_name{"clReleaseMemObject"};

Allocation* first_svm_above(uint64_t address) {
  return std::upper_bound(svm.begin(), svm.end(), address,
                          [](uint64_t wanted, const Allocation& each) { return wanted < each.address; });
}

uint64_t mapping_key(Memory object, const void* pointer) { return mix(key_of(object), key_of(pointer)) | 1; }

bool take_object(Memory handle, Object& object) {
  StateLock lock;
  const Object* found = objects.find(key_of(handle));
  if (!found) return false;
  object = *found;
  objects.erase(key_of(handle));
  return true;
}

void object_died(Memory handle, Pointer) {
  Object object;
  Thread* thread = take_object(handle, object) ? Thread::current() : nullptr;
  if (!thread) return;
  MemoryAllocationRow row;
  row.start = row.end = node_ns();
  row.name = thread->name(release_name);
  row.tid = thread->id();
  row.device = object.device;
  row.correlation = object.released_by;
  row.bytes = object.bytes;
  row.action = MemoryAction::kFree;
  row.address = key_of(handle);
  thread->write(row, TimeUnit::kNodeNs);
}

}  // namespace

void add_object(Thread& thread, Memory object, const Allocation& allocation) {
  const bool watched = library.clSetMemObjectDestructorCallback(object, object_died, nullptr) == kSuccess;
  StateLock lock;
  if (Object* entry = watched ? objects.insert(key_of(object), kMaxEntries) : nullptr) {
    *entry = {allocation.bytes, 0, allocation.device};
  } else {
    thread.ring().drop();  // its free
  }
}

void note_release(Memory object, int64_t correlation) {
  StateLock lock;
  if (Object* entry = objects.find(key_of(object))) entry->released_by = correlation;
}

void add_svm(Thread& thread, const Allocation& allocation) {
  StateLock lock;
  const size_t at = static_cast<size_t>(first_svm_above(allocation.address) - svm.begin());
  if (at > 0 && svm[at - 1].address == allocation.address) {  // it was freed unseen, as with its context
    svm[at - 1] = allocation;
  } else if (svm.size() < kMaxEntries && svm.push(allocation)) {
    std::rotate(svm.begin() + at, svm.end() - 1, svm.end());
  } else {
    thread.ring().drop();
  }
}

bool take_svm(const void* start, Allocation& allocation) {
  StateLock lock;
  Allocation* above = first_svm_above(key_of(start));
  if (above == svm.begin() || above[-1].address != key_of(start)) return false;
  allocation = above[-1];
  std::copy(above, svm.end(), above - 1);
  svm.pop();
  return true;
}

Allocation find_svm(const void* inside) {
  StateLock lock;
  const Allocation* above = first_svm_above(key_of(inside));
  const bool held = above != svm.begin() && key_of(inside) - above[-1].address < static_cast<uint64_t>(above[-1].bytes);
  return held ? above[-1] : Allocation{};
}

void add_mapping(Thread& thread, Memory object, const void* pointer, int64_t bytes) {
  StateLock lock;
  if (bytes == 0) {
    mappings.erase(mapping_key(object, pointer));
  } else if (int64_t* entry = mappings.insert(mapping_key(object, pointer), kMaxEntries)) {
    *entry = bytes;
  } else {
    thread.ring().drop();
  }
}

int64_t take_mapping(Memory object, const void* pointer) {
  StateLock lock;
  const int64_t* entry = mappings.find(mapping_key(object, pointer));
  const int64_t bytes = entry ? *entry : 0;
  mappings.erase(mapping_key(object, pointer));
  return bytes;
}

void forget_memory() {
  objects.release();
  mappings.release();
  svm.release();
}

}  // namespace hpcprof::opencl
