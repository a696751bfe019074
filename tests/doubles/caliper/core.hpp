// The classes behind the stand-in's interfaces, with the real ones' symbols and layouts.
#pragma once

#include "caliper/cali.h"

namespace cali {

struct Node {
  const char* name;
  int properties;
};

struct Attribute {
  const char* name_c_str() const;
  int properties() const;
  Node* node;
};

struct Variant {
  Variant(bool value) : type_and_size(CALI_TYPE_BOOL), integer(value) {}
  Variant(int value) : type_and_size(CALI_TYPE_INT), integer(value) {}
  Variant(double value) : type_and_size(CALI_TYPE_DOUBLE), real(value) {}
  Variant(const char* value);

  uint64_t type_and_size;
  union {
    int64_t integer;
    double real;
    const char* text;
  };
};

struct Caliper {
  void begin(const Attribute& attribute, const Variant& value);
  void set(const Attribute& attribute, const Variant& value);
  void end(const Attribute& attribute);
  void end_with_value_check(const Attribute& attribute, const Variant& value);
};

// Creates it, unless one has this name.
Attribute attribute_named(const char* name, int properties = CALI_ATTR_DEFAULT);

}  // namespace cali
