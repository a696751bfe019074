#include "probes/nvtx/labels.hpp"

#include <new>

#include "runtime/containers.hpp"

namespace hpcprof::nvtx {
namespace {

constexpr size_t kMaxLabelMemory = size_t{64} << 20;
constexpr size_t kLabelOverhead = 96;
constexpr size_t kMaxLabelsWithSlots = kSlotCount / 4;

Mutex mutex;
HashMap<Label*> labels;
size_t label_memory;
Label overflow{{"(too many distinct names)"}, true};

// Whatever the locale is. On Linux a wchar_t is a code point.
class Utf8 {
 public:
  explicit Utf8(const wchar_t* text) {
    for (; text && *text && length_ + 4 <= sizeof bytes_; ++text) add(static_cast<uint32_t>(*text));
  }
  std::string_view view() const { return {bytes_, length_}; }

 private:
  void add(uint32_t point) {
    if (point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) point = 0xFFFD;
    constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    bytes_[length_++] = static_cast<char>(kLeads[following] | point >> 6 * following);
    while (following--) bytes_[length_++] = static_cast<char>(0x80 | (point >> 6 * following & 0x3F));
  }

  char bytes_[4096];
  size_t length_ = 0;
};

std::string_view bounded(const char* text) { return {text ? text : "", text ? strnlen(text, kMaxTextBytes) : 0}; }

Label* intern(std::string_view text) {
  KeepErrno keep;
  Lock lock(mutex);
  uint64_t key = hash_text(text) | 1;
  for (Label** found; (found = labels.find(key)); key += 2) {
    if (text == (*found)->name.text) return *found;
  }
  void* memory = label_memory < kMaxLabelMemory ? std::calloc(1, sizeof(Label) + text.size() + 1) : nullptr;
  Label** entry = memory ? labels.insert(key) : nullptr;
  if (!entry) {
    std::free(memory);
    return &overflow;
  }
  label_memory += text.size() + kLabelOverhead;
  char* copy = static_cast<char*>(memory) + sizeof(Label);
  std::memcpy(copy, text.data(), text.size());
  return *entry = new (memory) Label{{copy}, labels.size() <= kMaxLabelsWithSlots};
}

// Apart, so that only wide text pays for the buffer on the stack.
__attribute__((noinline)) uint32_t wide_text(Thread& thread, uint32_t scratch, const wchar_t* text) {
  return thread.text(scratch, Utf8(text).view());
}

}  // namespace

Label* register_label(const char* text) { return intern(bounded(text)); }
Label* register_label(const wchar_t* text) { return intern(Utf8(text).view()); }

uint32_t text_of(Thread& thread, uint32_t scratch, Message message) {
  if (!message.value) return kEmptySlot;
  switch (message.type) {
    case kAscii:
      return thread.text(scratch, bounded(static_cast<const char*>(message.value)));
    case kWide:
      return wide_text(thread, scratch, static_cast<const wchar_t*>(message.value));
    case kRegistered: {
      auto* label = static_cast<Label*>(const_cast<void*>(message.value));
      return label->has_slot ? thread.name(label->name) : thread.text(scratch, label->name.text);
    }
    default:
      return kEmptySlot;
  }
}

void hold_labels_across_fork() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

}  // namespace hpcprof::nvtx
