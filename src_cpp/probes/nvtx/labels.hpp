// The texts of markers and domains, in each of the forms that NVTX gives them.
#pragma once

#include "probes/nvtx/api.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::nvtx {

// What the handle of a registered string or of a domain points to. Equal texts share one, which is never freed.
struct Label {
  Name name;
  bool has_slot;  // a ring has few, so only the first labels cross it once rather than with every use
};

struct Message {
  Message(const char* text) : type(kAscii), value(text) {}
  Message(const wchar_t* text) : type(kWide), value(text) {}
  Message(Label* label) : type(kRegistered), value(label) {}
  Message(const Attributes* attributes) {
    if (attributes && attributes->size >= sizeof *attributes)
      type = attributes->message_type, value = attributes->message;
  }

  int32_t type = 0;
  const void* value = nullptr;
};

// Never null.
Label* register_label(const char* text);
Label* register_label(const wchar_t* text);

// The value for a text column, as Thread::text gives it.
uint32_t text_of(Thread& thread, uint32_t scratch, Message message);

// Once, so that the child of a fork finds the labels whole.
void hold_labels_across_fork();

}  // namespace hpcprof::nvtx
