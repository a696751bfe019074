#include "probes/rocm/rccl.hpp"

#include <iterator>

#include "probes/nccl/calls.hpp"
#include "probes/rocm/rccl_api.hpp"
#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

using namespace rccl;
using nccl::Arguments;

template <class Given>
void read_data(const Given& given, Arguments& into) {
  into.comm = given.comm, into.count = given.count, into.datatype = given.datatype;
}

void read(const Exchange& given, Arguments& into) { read_data(given, into); }
void read(const Reduction& given, Arguments& into) { read_data(given, into); }
void read(const Rooted& given, Arguments& into) { read_data(given, into), into.peer = given.peer; }
void read(const RootedReduction& given, Arguments& into) { read_data(given, into), into.peer = given.peer; }
void read(const Message& given, Arguments& into) { read_data(given, into), into.peer = given.peer; }
void read(const Handle& given, Arguments& into) { into.comm = given.comm; }
void read(const Nothing&, Arguments&) {}

void read(const UnevenExchange& given, Arguments& into) {
  into.comm = given.comm, into.datatype = given.datatype, into.send_counts = given.send_counts;
}

void read(const Init& given, Arguments& into) {
  into.created = given.created, into.size = given.size, into.id = &given.id, into.rank = given.rank;
}

void read(const InitAll& given, Arguments& into) {
  into.created = given.created, into.size = given.size, into.devices = given.devices;
}

void read(const Split& given, Arguments& into) {
  into.comm = given.comm, into.color = given.color, into.created = given.created;
}

template <class Given>
void read_as(const void* given, Arguments& into) {
  read(*static_cast<const Given*>(given), into);
}

struct Known {
  std::string_view name;
  nccl::Function function;
  void (*read)(const void*, Arguments&);
};

#define X(name, Given) {#name, nccl::Function::name, read_as<Given>},
constexpr Known kKnown[] = {HPCPROF_ROCM_RCCL_CALLS(X)};
#undef X

// Kernels are tied to their collectives even where the calls themselves are not recorded.
bool choose(std::string_view name, uint8_t& meaning) {
  while (meaning < std::size(kKnown) && kKnown[meaning].name != name) ++meaning;
  return meaning < std::size(kKnown) && (wanted<RcclApiRow>() || wanted<KernelDispatchRow>());
}

void on_call(Thread&, const Event& event) {
  const Known& known = kKnown[event.operation.meaning];
  const auto* payload = static_cast<const char*>(event.payload);
  if (event.phase == kEnter) {
    Arguments arguments;
    known.read(payload + sizeof(uint64_t), arguments);
    nccl::begin_call(known.function, arguments);
  } else if (event.phase == kExit) {
    nccl::Result result;
    std::memcpy(&result, payload + event.data<uint64_t>() - kResultFromEnd, sizeof result);
    nccl::end_call(known.function, result);
  }
}

}  // namespace

void trace_rccl() { subscribe(kRcclApi, "some RCCL calls", choose, on_call); }

}  // namespace hpcprof::rocm
