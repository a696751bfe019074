// The names that an application gives to its regions and channels, in each of the forms that they come in.
#pragma once

#include "runtime/thread.hpp"

namespace hpcprof {

// Registered text, such as an NVTX handle points to. Equal texts share one, which is never freed.
struct Label {
  Name name;
  bool has_slot;                 // a ring has few, so only the first labels cross it once rather than with every use
  std::atomic<bool> off{false};  // as a channel: its regions are not recorded
  std::atomic<bool> off_by_program{false};
};

// Null, of any form, is the empty text.
struct Text {
  enum Form : uint8_t { kBytes, kWide, kLabel };
  static constexpr size_t kTerminated = SIZE_MAX;

  Text() = default;
  Text(const char* text, size_t length = kTerminated) : value(text), length(length) {}
  Text(const wchar_t* text) : form(kWide), value(text) {}
  Text(Label* label) : form(kLabel), value(label) {}

  Form form = kBytes;
  const void* value = nullptr;
  size_t length = kTerminated;
};

// Never null. Past a bound on their memory, all new texts share one label.
Label* register_label(Text text);

void for_each_label(void (*visit)(Label&));

// The value for a text column, as Thread::text gives it.
uint32_t text_of(Thread& thread, uint32_t scratch, Text text);

bool operator==(Text text, std::string_view other);

// Once, so that the child of a fork finds the labels whole.
void hold_labels_across_fork();

}  // namespace hpcprof
