// The little of Caliper's C++ interface that the probe needs, from 2.5 on.
#pragma once

#include <cstdint>

namespace hpcprof::caliper {

// Members of cali::Caliper, through which the C, C++ and Fortran interfaces all go. The third is new in 2.10.
constexpr const char* kBegin = "_ZN4cali7Caliper5beginERKNS_9AttributeERKNS_7VariantE";
constexpr const char* kEnd = "_ZN4cali7Caliper3endERKNS_9AttributeE";
constexpr const char* kEndWithValue = "_ZN4cali7Caliper20end_with_value_checkERKNS_9AttributeERKNS_7VariantE";
constexpr const char* kSet = "_ZN4cali7Caliper3setERKNS_9AttributeERKNS_7VariantE";
// Members of cali::Attribute. They take no lock.
constexpr const char* kAttributeName = "_ZNK4cali9Attribute10name_c_strEv";
constexpr const char* kAttributeProperties = "_ZNK4cali9Attribute10propertiesEv";
constexpr const char* kVariantSize = "cali_variant_get_size";  // where a variant keeps it changed in 2.10
constexpr const char* kVersion = "cali_caliper_version";

// Before 2.10 the members of cali::Caliper return an error code. Since then they return nothing.
using Status = int;

struct Attribute {
  const void* node;  // the attribute's identity; null in an invalid one
};

enum Type : uint8_t { kInt = 2, kUint = 3, kString = 4, kAddress = 5, kDouble = 6 };

struct Variant {
  uint64_t type_and_size;
  union {
    int64_t bits;
    const char* text;  // not always terminated
  };

  Type type() const { return static_cast<Type>(type_and_size & 0xFF); }
};

enum Property {
  kAsValue = 1,  // has one value at a time, not a stack of them
  kProcessScope = 12,
  kTaskScope = 24,
  kScopeMask = 60,
  kSkipEvents = 64,
  kHidden = 128,
  kNested = 256,
  kGlobal = 512,
  kUnaligned = 1024,  // may overlap others
};

}  // namespace hpcprof::caliper
