// Callback tracing, the same for every layout of the SDK.
#pragma once

#include "probes/rocm/sdk.hpp"
#include "runtime/containers.hpp"

namespace hpcprof::rocm {

struct Operation {
  Name name;
  bool traced;
  uint8_t meaning;  // whatever the subscriber needs to know at each call
};

struct Event {
  Operation& operation;
  int number;
  Phase phase;
  const void* payload;
  uint64_t& kept;  // lasts from kEnter to kExit

  template <class Data>
  const Data& data() const {
    return *static_cast<const Data*>(payload);
  }
};

// `choose` is given each operation that the SDK has for the kind, may set its meaning, and says whether to trace it.
// `what` names the events for the user, should the SDK refuse.
void subscribe(CallbackKind kind, const char* what, bool (*choose)(std::string_view name, uint8_t& meaning),
               void (*handle)(Thread&, const Event&));

// A lock for state that callbacks share, which the child of a fork finds whole. Never call the SDK under it.
Mutex& state_mutex();

inline bool starts_with(std::string_view text, std::string_view start) { return text.rfind(start, 0) == 0; }
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace hpcprof::rocm
