// These go by keys rather than by a stack, because a target task may end on another thread.
#include "probes/openmp/targets.hpp"

#include "runtime/thread.hpp"

namespace hpcprof::openmp {
namespace {

Name target_names[] = {{"omp target"}, {"omp target enter data"}, {"omp target exit data"}, {"omp target update"}};
Name data_names[] = {{"omp target alloc"},  {"omp target to device"}, {"omp target from device"},
                     {"omp target delete"}, {"omp target associate"}, {"omp target disassociate"}};
Name other_data_name{"omp target data operation"}, submit_name{"omp target submit"};

// OpenMP 5.0 numbers the regions itself. This keeps its numbers apart from ours.
constexpr uint64_t kRuntimeNumbered = uint64_t{1} << 62;

OpenmpRow make_row(OpenmpKind kind, uint64_t region, int device, const void* site) {
  OpenmpRow row;
  row.kind = kind;
  row.correlation = static_cast<int64_t>(region);
  row.device = device;
  row.site = reinterpret_cast<uintptr_t>(site);
  return row;
}

void record(Endpoint endpoint, uint64_t key, Name& name, OpenmpRow row) {
  Thread* thread = Thread::current();
  if (!thread) return;
  if (endpoint == kEnd) return thread->end<OpenmpRow>(key);
  row.name = thread->name(name);
  row.tid = thread->id();
  window::is_open();
  row.start = row.end = now();
  endpoint == kBegin ? thread->begin(key, row) : thread->write(row);
}

// `kept` is the runtime's room for it, from the beginning to the end.
uint64_t key_in(uint64_t* kept, Endpoint& endpoint) {
  if (kept && endpoint != kEnd) *kept = static_cast<uint64_t>(next_correlation());
  if (!kept && endpoint == kBegin) endpoint = kBeginAndEnd;
  return kept ? *kept : 0;
}

void record_target(int kind, Endpoint endpoint, uint64_t key, int device, const void* site) {
  const unsigned index = static_cast<unsigned>((kind & ~kNowait) - kTargetRegion);
  record(endpoint, key, target_names[index < std::size(target_names) ? index : 0],
         make_row(OpenmpKind::kTarget, key, device, site));
}

void record_data(Endpoint endpoint, uint64_t key, uint64_t region, int operation, int from, int to, size_t bytes,
                 const void* site) {
  operation &= ~kAsync;
  const bool on_source = operation == kFromDevice || operation == kDelete;
  OpenmpRow row = make_row(OpenmpKind::kTargetData, region, on_source ? from : to, site);
  row.bytes = static_cast<int64_t>(bytes);
  const unsigned index = static_cast<unsigned>(operation - kAllocate);
  record(endpoint, key, index < std::size(data_names) ? data_names[index] : other_data_name, row);
}

void on_target_emi(int kind, Endpoint endpoint, int device, Data*, Data*, Data* target, const void* site) {
  const uint64_t key = key_in(target ? &target->value : nullptr, endpoint);
  record_target(kind, endpoint, key, device, site);
}

void on_data_emi(Endpoint endpoint, Data*, Data* target, uint64_t* kept, int operation, void*, int from, void*, int to,
                 size_t bytes, const void* site) {
  const uint64_t key = key_in(kept, endpoint);
  record_data(endpoint, key, target ? target->value : 0, operation, from, to, bytes, site);
}

void on_submit_emi(Endpoint endpoint, Data* target, uint64_t* kept, unsigned) {
  const uint64_t key = key_in(kept, endpoint);
  record(endpoint, key, submit_name, make_row(OpenmpKind::kTargetSubmit, target ? target->value : 0, -1, nullptr));
}

void on_target(int kind, Endpoint endpoint, int device, Data*, uint64_t region, const void* site) {
  record_target(kind, endpoint, region | kRuntimeNumbered, device, site);
}

void on_data(uint64_t region, uint64_t, int operation, void*, int from, void*, int to, size_t bytes, const void* site) {
  record_data(kBeginAndEnd, 0, region | kRuntimeNumbered, operation, from, to, bytes, site);
}

void on_submit(uint64_t region, uint64_t, unsigned) {
  record(kBeginAndEnd, 0, submit_name, make_row(OpenmpKind::kTargetSubmit, region | kRuntimeNumbered, -1, nullptr));
}

}  // namespace

bool trace_targets(SetCallback set) {
  const auto offer = [&](Callback which, auto* callback) {
    return set(which, reinterpret_cast<Function>(callback)) >= kSometimes;
  };
  if (offer(kTargetEmi, on_target_emi)) {
    offer(kTargetDataOpEmi, on_data_emi), offer(kTargetSubmitEmi, on_submit_emi);
    return true;
  }
  if (!offer(kTarget, on_target)) return false;
  offer(kTargetDataOp, on_data), offer(kTargetSubmit, on_submit);
  return true;
}

}  // namespace hpcprof::openmp
