// Receives rings from the application's processes over the recorder's socket.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ring/format.hpp"

namespace hpcprof {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_;
};

struct Unmap {
  size_t bytes;
  void operator()(RingHeader* header) const;
};
using Mapping = std::unique_ptr<RingHeader, Unmap>;

struct Offer {
  pid_t pid;  // in the recorder's namespace
  std::string description;
  Mapping mapping;  // null if the ring cannot be used
  uint64_t capacity;
};

class Intake {
 public:
  explicit Intake(int listener);

  void add_to(std::vector<pollfd>& watched) const;

  // Everything that has arrived, from this user's processes. Never blocks.
  std::vector<Offer> receive();

 private:
  Descriptor listener_;
  std::vector<std::pair<Descriptor, pid_t>> connections_;  // accepted, with nothing sent yet
};

}  // namespace hpcprof
