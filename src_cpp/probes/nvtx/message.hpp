// The name in the attributes of an event or a resource.
#pragma once

#include "probes/nvtx/api.hpp"
#include "runtime/labels.hpp"

namespace hpcprof::nvtx {

template <class Described>
Text message_in(const Described* attributes) {
  if (!attributes || attributes->size < sizeof *attributes) return {};
  const void* message = attributes->message;
  if (attributes->message_type == kAscii) return static_cast<const char*>(message);
  if (attributes->message_type == kWide) return static_cast<const wchar_t*>(message);
  return attributes->message_type == kRegistered ? static_cast<Label*>(const_cast<void*>(message)) : nullptr;
}

}  // namespace hpcprof::nvtx
