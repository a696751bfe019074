#include "runtime/labels.hpp"

#include <new>

#include "runtime/channels.hpp"
#include "runtime/containers.hpp"

namespace hpcprof {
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

// Apart, so that only wide text pays for the buffer on the stack.
template <class Use>
__attribute__((noinline)) auto with_utf8(const wchar_t* text, Use use) {
  return use(Utf8(text).view());
}

template <class Use>
auto with_bytes(Text text, Use use) {
  if (!text.value) return use(std::string_view(""));
  if (text.form == Text::kWide) return with_utf8(static_cast<const wchar_t*>(text.value), use);
  const char* bytes = text.form == Text::kLabel ? static_cast<const Label*>(text.value)->name.text
                                                : static_cast<const char*>(text.value);
  return use(std::string_view(bytes, strnlen(bytes, std::min(text.length, kMaxTextBytes))));
}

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
  *entry = new (memory) Label{{copy}, labels.size() <= kMaxLabelsWithSlots};
  channels::apply_option(**entry);
  return *entry;
}

}  // namespace

Label* register_label(Text text) { return with_bytes(text, intern); }

void for_each_label(void (*visit)(Label&)) {
  Lock lock(mutex);
  labels.for_each([&](uint64_t, Label* label) { visit(*label); });
}

uint32_t text_of(Thread& thread, uint32_t scratch, Text text) {
  auto* label = text.form == Text::kLabel ? static_cast<Label*>(const_cast<void*>(text.value)) : nullptr;
  if (label && label->has_slot) return thread.name(label->name);
  return with_bytes(text, [&](std::string_view bytes) { return thread.text(scratch, bytes); });
}

bool operator==(Text text, std::string_view other) {
  return with_bytes(text, [&](std::string_view bytes) { return bytes == other; });
}

void hold_labels_across_fork() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

}  // namespace hpcprof
