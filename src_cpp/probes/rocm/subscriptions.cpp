#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

constexpr int kMaxOperations = 2048;

struct Subscription {
  Operation* operations;
  void (*handle)(Thread&, const Event&);
};

struct Listing {
  Operation* operations;
  bool (*choose)(std::string_view, uint8_t&);
  Array<int> chosen;
  bool partial;
};

Subscription subscriptions[kCallbackKinds];

template <class Layout>
void on_callback(typename Layout::Record record, uint64_t* kept, void* data) {
  const auto& subscription = *static_cast<const Subscription*>(data);
  if (record.operation < 0 || record.operation >= kMaxOperations) return;
  Operation& operation = subscription.operations[record.operation];
  KeepErrno keep;
  uint64_t spare = 0;
  if (Thread* thread = operation.traced && record.payload ? Thread::current() : nullptr) {
    const auto phase = static_cast<Phase>(record.phase);
    subscription.handle(*thread, {operation, record.operation, phase, record.payload, kept ? *kept : spare});
  }
}

int list_operation(int kind, int number, void* data) {
  auto& listing = *static_cast<Listing*>(data);
  const char* name = nullptr;
  uint64_t length = 0;
  if (number < 0 || number >= kMaxOperations ||
      sdk.query_callback_tracing_kind_operation_name(kind, number, &name, &length) != kSuccess || !name) {
    return 0;
  }
  Operation& operation = listing.operations[number];
  operation.name.text = name;
  operation.traced = listing.choose(name, operation.meaning) && listing.chosen.push(number);
  listing.partial |= !operation.traced;
  return 0;
}

}  // namespace

void subscribe(CallbackKind kind, const char* what, bool (*choose)(std::string_view, uint8_t&),
               void (*handle)(Thread&, const Event&)) {
  Listing listing{static_cast<Operation*>(std::calloc(kMaxOperations, sizeof(Operation))), choose, {}, false};
  if (!listing.operations) return report("Memory ran out, so the recording lacks %s.", what);
  subscriptions[kind] = {listing.operations, handle};
  if (succeeded(sdk.iterate_callback_tracing_kind_operations(kind, list_operation, &listing), what) &&
      !listing.chosen.empty()) {
    void* callback =
        sdk.major == 0 ? reinterpret_cast<void*>(on_callback<Layout0>) : reinterpret_cast<void*>(on_callback<Layout1>);
    // No list means all. Allocations arrive only so: the SDK looks them up in the list by their HSA function's number.
    const int* list = listing.partial ? listing.chosen.begin() : nullptr;
    succeeded(sdk.configure_callback_tracing_service(sdk.context, kind, list, list ? listing.chosen.size() : 0,
                                                     callback, &subscriptions[kind]),
              what);
  }
  listing.chosen.release();
}

Mutex& state_mutex() {
  static Mutex mutex;
  static pthread_once_t prepared = PTHREAD_ONCE_INIT;
  pthread_once(&prepared, [] { pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); }); });
  return mutex;
}

}  // namespace hpcprof::rocm
