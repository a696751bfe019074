// One intercepted MPI call: its arguments by meaning, its row, and the way on to the library.
#pragma once

#include "generated/mpi_functions.hpp"
#include "probes/mpi/communicators.hpp"

namespace hpcprof::mpi {

enum class Mode : uint8_t { kBlocking, kNonblocking, kPersistent };

// How a call's bytes follow from its arguments: see payload.cpp.
enum class Payload : uint8_t { kNone, kCount, kPartitioned, kGathered, kScattered, kToEach, kReduced, kToNeighbors };

class Invocation;

struct Function {
  Name& name;
  void (*handler)(Invocation&);
  Role role;
  Mode mode;
  Payload payload;
  bool large;  // its counts have 64 bits
  uint8_t argument_count;
  int8_t position[kArgKinds];  // -1 where it has no such argument
};

inline int call_with_words(void* function, const Word* a, int count) {
  using W = Word;
  static_assert(kMaxArguments == 13);
  // A function ignores the registers and stack slots that it does not expect.
  if (count <= 6) return reinterpret_cast<int (*)(W, W, W, W, W, W)>(function)(a[0], a[1], a[2], a[3], a[4], a[5]);
  return reinterpret_cast<int (*)(W, W, W, W, W, W, W, W, W, W, W, W, W)>(function)(
      a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

class Invocation : public Call<MpiApiRow> {
 public:
  Invocation(Thread& thread, const Function& function, void* next, Word* arguments, const void* site)
      : Call(thread, function.name, site), function(function), next_(next), arguments_(arguments) {}

  ~Invocation() {
    if (!held_) return;
    StateLock lock;
    held_->release();
  }

  // Calls the library. Arguments may be examined with MPI's help only after it has accepted them.
  bool proceed() {
    begin();
    result = call_library();
    end();
    return result == 0;
  }

  int call_library() const { return call_with_words(next_, arguments_, function.argument_count); }

  bool has(Arg argument) const { return function.position[static_cast<int>(argument)] >= 0; }
  Word& word(Arg argument) const { return arguments_[function.position[static_cast<int>(argument)]]; }
  int integer(Arg argument) const { return static_cast<int>(word(argument)); }
  Word handle(Arg argument) const { return library.handle(word(argument)); }
  int64_t count(Arg argument) const {
    return function.large ? static_cast<int64_t>(word(argument)) : integer(argument);
  }
  int tag(Arg argument) const { return integer(argument) == library.any_tag ? kAny : integer(argument); }

  template <class T>
  T* pointer(Arg argument) const {
    return reinterpret_cast<T*>(word(argument));
  }

  // Makes the library fill in a status, in `spare` where the application asked for none.
  int* demand_status(Arg argument, int* spare) const {
    if (word(argument) == library.ignore_status) word(argument) = reinterpret_cast<Word>(spare);
    return pointer<int>(argument);
  }

  // Looks up the call's communicator, window or file, and notes it in the row. Needs the StateLock.
  Communicator& communicator() {
    Communicator& found = has(Arg::kComm)     ? find_communicator(Owner::kComm, handle(Arg::kComm))
                          : has(Arg::kWindow) ? find_communicator(Owner::kWindow, handle(Arg::kWindow))
                                              : find_communicator(Owner::kFile, has(Arg::kFile) ? word(Arg::kFile) : 0);
    row.comm = found.id;
    if (!held_) (held_ = &found)->retain();  // another thread, or a callback, may free it during the call
    return found;
  }

  const Function& function;
  int result = 0;

 private:
  Communicator* held_ = nullptr;
  void* next_;
  Word* arguments_;
};

// The bytes that this rank gives to the call, or takes from it. Only after the call has succeeded.
int64_t payload_bytes(const Invocation& call, const Communicator& communicator);

// Calls the library and fills in the bytes. Where the call has a status, that tells how many really moved.
bool proceed_with_payload(Invocation& call, const Communicator& communicator);

// The handlers that functions.py names.
namespace handlers {
void plain(Invocation&), initialize(Invocation&), finalize(Invocation&), abort(Invocation&), control(Invocation&);
void send(Invocation&), receive(Invocation&), send_and_receive(Invocation&), probe(Invocation&), transfer(Invocation&);
void complete(Invocation&), start(Invocation&), cancel(Invocation&), free_request(Invocation&);
void collective(Invocation&), duplicate(Invocation&), create_from_parent(Invocation&);
void create_from_members(Invocation&), destroy(Invocation&);
}  // namespace handlers

}  // namespace hpcprof::mpi
