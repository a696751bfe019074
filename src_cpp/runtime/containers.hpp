// Containers for code inside the application, which may not depend on any libstdc++ and may not end the process when
// memory runs out. They hold trivially copyable values, and have no destructor, so that a global one still works in
// the application's exit handlers: call release().
#pragma once

#include <pthread.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <type_traits>

namespace hpcprof {

constexpr uint64_t mix(uint64_t seed, uint64_t value) {
  uint64_t x = (seed * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019) ^ value;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr uint64_t hash_text(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  // New elements are not initialised. False, and no change, without memory.
  [[nodiscard]] bool resize(size_t size) {
    if (size > capacity_) {
      const size_t capacity = size > 2 * capacity_ ? size : 2 * capacity_;
      void* grown = std::realloc(items_, capacity * sizeof(T));
      if (!grown) return false;
      items_ = static_cast<T*>(grown);
      capacity_ = capacity;
    }
    size_ = size;
    return true;
  }

  [[nodiscard]] bool push(const T& item) {
    if (!resize(size_ + 1)) return false;
    back() = item;
    return true;
  }

  void pop() { --size_; }
  void clear() { size_ = 0; }
  void release() {
    std::free(items_);
    *this = {};
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& back() const { return items_[size_ - 1]; }
  T& operator[](size_t index) const { return items_[index]; }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// Keys are handles or hashes; 0 is not a key. Pointers to values last until the next insert or erase.
template <class Value>
class HashMap {
  static_assert(std::is_trivially_copyable_v<Value>);

 public:
  Value* find(uint64_t key) const {
    if (!slots_ || !key) return nullptr;
    Slot& slot = slots_[place(key)];
    return slot.key ? &slot.value : nullptr;
  }

  // The key's value, which starts as Value{}. Null without memory, or if it would be entry number `limit` + 1.
  Value* insert(uint64_t key, size_t limit = SIZE_MAX) {
    if (Value* found = find(key)) return found;
    if (!key || size_ >= limit || (2 * (size_ + 1) > capacity_ && !grow())) return nullptr;
    ++size_;
    return &(slots_[place(key)] = {key, Value{}}).value;
  }

  void erase(uint64_t key) {
    if (!find(key)) return;
    const size_t mask = capacity_ - 1;
    size_t hole = place(key);
    for (size_t at = (hole + 1) & mask; slots_[at].key; at = (at + 1) & mask) {
      if (((at - home(slots_[at].key)) & mask) >= ((at - hole) & mask)) {
        slots_[hole] = slots_[at];
        hole = at;
      }
    }
    slots_[hole].key = 0;
    --size_;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (size_t at = 0; at < capacity_; ++at) {
      if (slots_[at].key) visit(slots_[at].key, slots_[at].value);
    }
  }

  size_t size() const { return size_; }
  void release() {
    std::free(slots_);
    *this = {};
  }

 private:
  struct Slot {
    uint64_t key;
    Value value;
  };

  size_t home(uint64_t key) const { return (key * 0x9e3779b97f4a7c15 >> 32) & (capacity_ - 1); }

  size_t place(uint64_t key) const {
    size_t at = home(key);
    while (slots_[at].key && slots_[at].key != key) at = (at + 1) & (capacity_ - 1);
    return at;
  }

  __attribute__((noinline, cold)) bool grow() {
    HashMap grown;
    grown.capacity_ = capacity_ ? 2 * capacity_ : 64;
    grown.slots_ = static_cast<Slot*>(std::calloc(grown.capacity_, sizeof(Slot)));
    if (!grown.slots_) return false;
    for_each([&](uint64_t key, const Value& value) { grown.slots_[grown.place(key)] = {key, value}; });
    grown.size_ = size_;
    release();
    *this = grown;
    return true;
  }

  Slot* slots_ = nullptr;
  size_t capacity_ = 0;
  size_t size_ = 0;
};

class Mutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }
  // For the child of a fork, where the thread that held it does not exist.
  void reset() { pthread_mutex_init(&mutex_, nullptr); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
 public:
  explicit Lock(Mutex& mutex, bool needed = true) : mutex_(needed ? &mutex : nullptr) {
    if (mutex_) mutex_->lock();
  }
  ~Lock() {
    if (mutex_) mutex_->unlock();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex* mutex_;
};

}  // namespace hpcprof
