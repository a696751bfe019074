#include "probes/caliper/probe.hpp"

#include <dlfcn.h>

#include <iterator>

#include "probes/caliper/regions.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/hooks.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/ranges.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::caliper {
namespace {

// Caliper's own services make regions of these. They are not the application's, and other probes record the calls.
constexpr std::string_view kServiceAttributes[] = {
    "cupti.driverAPI", "cupti.runtimeAPI", "io.region",         "mpi.function", "nvtx.range",
    "omp.parallel",    "omp.sync",         "omp.thread.type",   "omp.work",     "pthread.id",
    "rocm.api",        "roctracer.flush",  "rocprofiler.flush",
};

Status on_begin(void* self, const Attribute* attribute, const Variant* value);
Status on_set(void* self, const Attribute* attribute, const Variant* value);
Status on_end_with_value(void* self, const Attribute* attribute, const Variant* value);
Status on_end(void* self, const Attribute* attribute);

Hook hooks[] HPCPROF_HOOK_TABLE = {{kBegin, reinterpret_cast<void*>(on_begin)},
                                   {kSet, reinterpret_cast<void*>(on_set)},
                                   {kEndWithValue, reinterpret_cast<void*>(on_end_with_value)},
                                   {kEnd, reinterpret_cast<void*>(on_end)}};
constexpr Hook &begin_hook = hooks[0], &set_hook = hooks[1], &end_with_value_hook = hooks[2], &end_hook = hooks[3];

std::atomic<const char* (*)(const Attribute*)> name_of;
std::atomic<int (*)(const Attribute*)> properties_of;
std::atomic<size_t (*)(Variant)> size_of;
std::atomic<bool> looked;

bool is_usable() { return name_of && properties_of && size_of; }

// Threads that race here all find the same.
__attribute__((noinline)) void load_library(const void* inside) {
  KeepErrno keep;
  pin_object(inside);
  name_of = reinterpret_cast<const char* (*)(const Attribute*)>(find_symbol(inside, kAttributeName));
  properties_of = reinterpret_cast<int (*)(const Attribute*)>(find_symbol(inside, kAttributeProperties));
  size_of = reinterpret_cast<size_t (*)(Variant)>(find_symbol(inside, kVariantSize));
  const auto version = reinterpret_cast<const char* (*)()>(find_symbol(inside, kVersion));
  if (Thread* thread = version ? Thread::current() : nullptr) thread->note("library.caliper", version());
  if (!is_usable()) report("Caliper regions are not recorded: this version's interface is unknown.");
  looked = true;
}

// False for an attribute that is not the application's, or that it has told Caliper not to measure.
bool describe(const Hook& hook, const Attribute* attribute, Subject& subject) {
  if (!attribute->node || ranges::Echo::is_on()) return false;
  if (!looked) load_library(hook.next);
  if (!is_usable()) return false;
  subject.identity = attribute->node;
  subject.properties = properties_of.load()(attribute);
  const char* name = subject.properties & (kSkipEvents | kHidden | kGlobal) ? nullptr : name_of.load()(attribute);
  if (!name) return false;
  subject.name = name;
  return std::find(std::begin(kServiceAttributes), std::end(kServiceAttributes), subject.name) ==
         std::end(kServiceAttributes);
}

Value value_in(const Variant* variant) {
  Value value{variant->type(), variant->bits, {}};
  if (value.type == kString && variant->text) {
    value.text = {variant->text, strnlen(variant->text, size_of.load()(*variant))};
  }
  return value;
}

// With `recorded`, what Caliper's bridge to NVTX or ROCTx says meanwhile is the same region again.
template <class... Arguments>
Status call(const Hook& hook, bool recorded, Arguments... arguments) {
  ranges::Echo echo(recorded);
  return hook.next_as<Status(Arguments...)>()(arguments...);
}

// A region starts after Caliper's work and ends before it, so that it holds the application's time only.
Status on_begin(void* self, const Attribute* attribute, const Variant* value) {
  Subject subject;
  const bool recorded = describe(begin_hook, attribute, subject);
  const Status status = call(begin_hook, recorded, self, attribute, value);
  if (recorded) begin(subject, value_in(value));
  return status;
}

Status on_set(void* self, const Attribute* attribute, const Variant* value) {
  Subject subject;
  const bool recorded = describe(set_hook, attribute, subject);
  const Status status = call(set_hook, recorded, self, attribute, value);
  if (recorded) set(subject, value_in(value));
  return status;
}

Status on_end_with_value(void* self, const Attribute* attribute, const Variant* value) {
  Subject subject;
  bool recorded = describe(end_with_value_hook, attribute, subject);
  if (recorded) {
    const Value expected = value_in(value);
    recorded = end(subject, &expected);
  }
  return call(end_with_value_hook, recorded, self, attribute, value);
}

Status on_end(void* self, const Attribute* attribute) {
  Subject subject;
  const bool recorded = describe(end_hook, attribute, subject) && end(subject, nullptr);
  return call(end_hook, recorded, self, attribute);
}

// Whether the object that defines kBegin, at `definition`, calls it through its import table.
bool calls_can_be_hooked(const void* definition) {
  bool imported = false;
  for_each_object([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    if (!object.contains(definition)) return true;
    object.for_each_binding([&](const char* name, void**, bool) { imported |= std::strcmp(name, kBegin) == 0; });
    return false;
  });
  return imported;
}

}  // namespace

void install() {
  const void* definition = dlsym(RTLD_DEFAULT, kBegin);
  dlerror();
  if (definition && !calls_can_be_hooked(definition)) {
    // Hooks would still catch a few calls from other objects: some regions, or only one of their ends.
    if (wanted<MarkerApiRow>()) {
      report(
          "Caliper is linked statically or with -Bsymbolic, so its regions are recorded only if it forwards them "
          "(CALI_CONFIG=nvtx or roctx). Link a plain shared libcaliper to record them all.");
    }
    return;
  }
  for (Hook& hook : hooks) hook.own_calls = true;
  add_hooks(hooks, std::size(hooks));
  keep_regions_across_fork();
}

}  // namespace hpcprof::caliper
