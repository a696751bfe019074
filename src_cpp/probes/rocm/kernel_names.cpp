#include "probes/rocm/kernel_names.hpp"

#include <new>

#include "probes/rocm/subscriptions.hpp"

namespace hpcprof::rocm {
namespace {

constexpr size_t kMaxMemory = size_t{256} << 20;  // the math libraries register tens of thousands, for each GPU
constexpr size_t kOverhead = 96;
constexpr size_t kMaxNamesWithSlots = kSlotCount / 4;

// The text follows it. It outlives its code object, whose last dispatches may still be in the buffer at the unload.
struct Symbol {
  Name name;
  bool has_slot;  // a ring has few, so only the first kernels to run cross it once rather than with every dispatch
};

HashMap<Symbol*> by_kernel, by_text;
size_t memory, names_with_slots;
Name unknown{"(unnamed kernel)"};

Symbol* intern(std::string_view text) {
  uint64_t key = hash_text(text) | 1;
  for (Symbol** found; (found = by_text.find(key)); key += 2) {
    if (text == (*found)->name.text) return *found;
  }
  void* block = std::calloc(1, sizeof(Symbol) + text.size() + 1);
  Symbol** entry = block ? by_text.insert(key) : nullptr;
  if (!entry) {
    std::free(block);
    return nullptr;
  }
  memory += text.size() + kOverhead;
  char* copy = static_cast<char*>(block) + sizeof(Symbol);
  std::memcpy(copy, text.data(), text.size());
  return *entry = new (block) Symbol{{copy}, false};
}

void on_code_object(Thread&, const Event& event) {
  if (event.number != kKernelSymbolOperation || event.phase != kEnter) return;
  const auto& data = event.data<KernelSymbolData>();
  if (!data.name) return;
  std::string_view text(data.name, strnlen(data.name, kMaxTextBytes));
  // The symbol is that of the kernel's descriptor.
  if (text.size() > 3 && std::memcmp(text.end() - 3, ".kd", 3) == 0) text.remove_suffix(3);
  Lock lock(state_mutex());
  Symbol* symbol = memory < kMaxMemory ? intern(text) : nullptr;
  if (Symbol** entry = symbol ? by_kernel.insert(data.kernel) : nullptr) *entry = symbol, memory += kOverhead;
}

bool choose(std::string_view, uint8_t&) { return wanted<KernelDispatchRow>(); }

}  // namespace

void trace_kernel_names() { subscribe(kCodeObject, "the names of kernels", choose, on_code_object); }

uint32_t kernel_name(Thread& thread, uint64_t kernel) {
  Symbol* symbol = nullptr;
  bool has_slot = false;
  {
    Lock lock(state_mutex());
    if (Symbol** found = by_kernel.find(kernel)) {
      symbol = *found;
      if (!symbol->has_slot && names_with_slots < kMaxNamesWithSlots) symbol->has_slot = true, ++names_with_slots;
      has_slot = symbol->has_slot;
    }
  }
  if (!symbol) return thread.name(unknown);
  return has_slot ? thread.name(symbol->name) : thread.text(0, symbol->name.text);
}

}  // namespace hpcprof::rocm
