// An NVTX event as a marker.
#pragma once

#include "probes/nvtx/categories.hpp"
#include "probes/nvtx/message.hpp"
#include "runtime/ranges.hpp"

namespace hpcprof::nvtx {

// It holds the text of a category that has only a number, so it must not be copied.
class Described : public Marker {
 public:
  Described(Label* domain, Text text) : Marker{MarkerSource::kNvtx, domain, text} {}

  Described(Label* domain, const Attributes* attributes) : Described(domain, message_in(attributes)) {
    if (!attributes || attributes->size < sizeof *attributes) return;
    if (attributes->color_type == kArgb) color = attributes->color;
    if (attributes->category) set_category(attributes->category);
    if (attributes->payload_type) set_payload(attributes->payload_type, attributes->payload);
  }

  Described(const Described&) = delete;

 private:
  void set_category(uint32_t number) {
    if (Label* label = category_name(channel, number)) return void(category = label);
    size_t first = sizeof digits_;
    for (; number; number /= 10) digits_[--first] = static_cast<char>('0' + number % 10);
    category = {digits_ + first, sizeof digits_ - first};
  }

  // The upper half of a 32-bit payload is whatever was there before.
  void set_payload(int32_t type, uint64_t bits) {
    const auto low = static_cast<uint32_t>(bits);
    switch (type) {
      case kUint64:
        return set_payload(PayloadType::kUnsigned, bits);
      case kInt64:
        return set_payload(PayloadType::kSigned, bits);
      case kDouble:
        return set_payload(PayloadType::kReal, bits);
      case kUint32:
        return set_payload(PayloadType::kUnsigned, uint64_t{low});
      case kInt32:
        return set_payload(PayloadType::kSigned, int64_t{static_cast<int32_t>(low)});
      case kFloat:
        float single;
        std::memcpy(&single, &low, sizeof single);
        return set_payload(PayloadType::kReal, double{single});
    }
  }

  template <class Value>
  void set_payload(PayloadType type, Value value) {
    static_assert(sizeof value == sizeof payload);
    payload_type = type;
    std::memcpy(&payload, &value, sizeof payload);
  }

  char digits_[10];
};

}  // namespace hpcprof::nvtx
