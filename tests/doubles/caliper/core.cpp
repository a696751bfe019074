// The stand-in's core. As in Caliper, it is a file apart from its callers, which reach it through the import table.
// Of the services it has the timer's use of a hidden attribute, and with CALI_CONFIG=nvtx the bridge.
#include "core.hpp"

#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

namespace cali {
namespace {

// Since 2.10, a hash lies between a string's type and its size.
bool has_old_layout() { return std::getenv("STAND_IN_BEFORE_2_10"); }

bool is_forwarded(const Attribute& attribute) {
  static const bool bridged = std::getenv("CALI_CONFIG") && std::getenv("CALI_CONFIG") == std::string("nvtx");
  return bridged && (attribute.properties() & (CALI_ATTR_NESTED | CALI_ATTR_SKIP_EVENTS)) == CALI_ATTR_NESTED;
}

}  // namespace

Attribute attribute_named(const char* name, int properties) {
  constexpr int kNested = CALI_ATTR_NESTED | CALI_ATTR_SCOPE_THREAD, kScopes = 60;
  static std::mutex mutex;
  static std::map<std::string, Node> nodes = {{"region", {"region", kNested}},
                                              {"loop", {"loop", kNested}},
                                              {"phase", {"phase", kNested | 0x40000}},
                                              {"comm.region", {"comm.region", kNested | 0x10000}}};
  if (properties & CALI_ATTR_GLOBAL) properties |= CALI_ATTR_SCOPE_PROCESS | CALI_ATTR_UNALIGNED;
  if (!(properties & kScopes)) properties |= CALI_ATTR_SCOPE_THREAD;
  std::lock_guard lock(mutex);
  auto& [key, node] = *nodes.try_emplace(name, Node{nullptr, properties}).first;
  if (!node.name) node.name = key.c_str();
  return {&node};
}

Variant::Variant(const char* value) : type_and_size(CALI_TYPE_STRING), text(value) {
  const uint64_t size = std::strlen(value);
  type_and_size |= has_old_layout() ? size << 8 : size << 32 | static_cast<uint8_t>(*value) * 0x01010100u;
}

extern "C" size_t cali_variant_get_size(Variant value) { return value.type_and_size >> (has_old_layout() ? 8 : 32); }

const char* Attribute::name_c_str() const { return node ? node->name : nullptr; }
int Attribute::properties() const { return node ? node->properties : CALI_ATTR_DEFAULT; }

void Caliper::begin(const Attribute& attribute, const Variant& value) {
  static const Attribute timer = attribute_named("timer.info", CALI_ATTR_HIDDEN | CALI_ATTR_SKIP_EVENTS);
  set(timer, 0);
  if (is_forwarded(attribute)) nvtxRangePushA(value.text);
}

void Caliper::set(const Attribute&, const Variant&) {}

void Caliper::end(const Attribute& attribute) {
  if (is_forwarded(attribute)) nvtxRangePop();
}

void Caliper::end_with_value_check(const Attribute& attribute, const Variant&) {
  if (is_forwarded(attribute)) nvtxRangePop();
}

}  // namespace cali
