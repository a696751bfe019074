// One intercepted call: its arguments, its result, and its row in opencl_api.
#pragma once

#include <tuple>

#include "probes/opencl/commands.hpp"

namespace hpcprof::opencl {

// Unlike Call, it reads the node's clock itself, since device times are held between these readings.
class ApiCall {
 public:
  ApiCall(Thread& thread, Name& name, const void* site) : thread(thread), name(name) { row.site = key_of(site); }

  void begin() {
    // Should this wait never return, what had completed before it is on record.
    if (row.waits) collect_all(thread);
    row.name = thread.name(name);
    row.tid = thread.id();
    row.correlation = next_correlation();
    row.start = node_ns();
    outer_ = thread.ring().enter(row, TimeUnit::kNodeNs);
  }

  // A wait collects before it ends, so that nothing that it saw end can be placed after it.
  void end() {
    if (row.waits) collect_all(thread);
    row.end = node_ns();
    thread.ring().leave(outer_);
    thread.write(row, TimeUnit::kNodeNs);
  }

  Thread& thread;
  Name& name;
  OpenclApiRow row;

 private:
  uint32_t outer_ = 0;
};

template <class Signature>
class Invocation;

template <class Result, class... Parameters>
class Invocation<Result(Parameters...)> : public ApiCall {
 public:
  Invocation(Thread& thread, Name& name, const void* site, Result (*next)(Parameters...), Parameters... arguments)
      : ApiCall(thread, name, site), next(next), arguments_(arguments...) {}

  // An argument, by position or by type. A handler may change it before the call.
  template <size_t kPosition>
  auto& at() {
    return std::get<kPosition>(arguments_);
  }
  template <class Type>
  Type& the() {
    return std::get<Type>(arguments_);
  }

  // Calls the library. True if that succeeded.
  bool forward() {
    if constexpr (std::is_void_v<Result>) {
      std::apply(next, arguments_);
    } else {
      result = std::apply(next, arguments_);
    }
    return std::is_pointer_v<Result> ? result != Stored{} : result == Stored{};
  }

  // The same, as a recorded call.
  bool proceed() {
    begin();
    const bool succeeded = forward();
    end();
    return succeeded;
  }

  // The same for a call that enqueues a command. If it succeeds, and so its arguments are safe to read,
  // `describe(issue)` says what to follow.
  template <class Describe>
  void enqueue(Describe describe) {
    Event own = nullptr;
    if (!the<Event*>()) the<Event*>() = &own;
    begin();
    if (!forward()) return end();
    const Interval time{row.start, node_ns()};
    const Issue issue{stream_of(thread, the<Queue>()), *the<Event*>(), row.correlation, time};
    describe(issue);
    if (own) library.clReleaseEvent(own);
    end();
    if (!row.waits) collect_some(thread, issue.stream);
  }

  using Stored = std::conditional_t<std::is_void_v<Result>, Int, Result>;
  Stored result{};
  Result (*const next)(Parameters...);

 private:
  std::tuple<Parameters...> arguments_;
};

}  // namespace hpcprof::opencl
