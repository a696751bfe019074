// The stand-in's C and C++ interfaces. As in Caliper, neither calls the other: both go to cali::Caliper.
#include <string>

#include "core.hpp"

using cali::attribute_named;
using cali::Caliper;

static cali_id_t id_of(cali::Attribute attribute) { return reinterpret_cast<cali_id_t>(attribute.node); }
static cali::Attribute by_id(cali_id_t id) { return {id == UINT64_MAX ? nullptr : reinterpret_cast<cali::Node*>(id)}; }

const char* cali_caliper_version() { return "2.14.0"; }
cali_id_t cali_create_attribute(const char* name, cali_attr_type, int properties) {
  return id_of(attribute_named(name, properties));
}
cali_id_t cali_find_attribute(const char* name) { return id_of(attribute_named(name)); }
cali_id_t cali_make_loop_iteration_attribute(const char* name) {
  return id_of(attribute_named((std::string("iteration#") + name).c_str(), CALI_ATTR_ASVALUE));
}

void cali_begin_region(const char* name) { Caliper().begin(attribute_named("region"), name); }
void cali_end_region(const char* name) { Caliper().end_with_value_check(attribute_named("region"), name); }
void cali_begin_phase(const char* name) { Caliper().begin(attribute_named("phase"), name); }
void cali_end_phase(const char* name) { Caliper().end_with_value_check(attribute_named("phase"), name); }
void cali_begin_comm_region(const char* name) { Caliper().begin(attribute_named("comm.region"), name); }
void cali_end_comm_region(const char* name) { Caliper().end_with_value_check(attribute_named("comm.region"), name); }
void cali_begin_int(cali_id_t id, int value) { Caliper().begin(by_id(id), value); }
void cali_begin_string(cali_id_t id, const char* value) { Caliper().begin(by_id(id), value); }
void cali_set_string(cali_id_t id, const char* value) { Caliper().set(by_id(id), value); }
void cali_end(cali_id_t id) { Caliper().end(by_id(id)); }
void cali_begin_byname(const char* name) { Caliper().begin(attribute_named(name), true); }
void cali_begin_double_byname(const char* name, double value) { Caliper().begin(attribute_named(name), value); }
void cali_set_int_byname(const char* name, int value) {
  Caliper().set(attribute_named(name, CALI_ATTR_UNALIGNED), value);
}
void cali_set_global_int_byname(const char* name, int value) {
  Caliper().set(attribute_named(name, CALI_ATTR_GLOBAL | CALI_ATTR_SKIP_EVENTS), value);
}
void cali_end_byname(const char* name) { Caliper().end(attribute_named(name)); }

namespace cali {

ScopeAnnotation::ScopeAnnotation(const char* name) { Caliper().begin(attribute_named("region"), name); }
ScopeAnnotation::~ScopeAnnotation() { Caliper().end(attribute_named("region")); }

Loop::Loop(const char* name) : iterations(cali_make_loop_iteration_attribute(name)) {
  Caliper().begin(attribute_named("loop"), name);
}
void Loop::end() { Caliper().end(attribute_named("loop")); }
Loop::Iteration::Iteration(const Loop& loop, int number) : attribute(loop.iterations) {
  Caliper().begin(by_id(attribute), number);
}
Loop::Iteration::~Iteration() { Caliper().end(by_id(attribute)); }

Annotation& Annotation::begin() { return Caliper().begin(attribute_named(name, properties), true), *this; }
Annotation& Annotation::begin(int value) { return Caliper().begin(attribute_named(name, properties), value), *this; }
Annotation& Annotation::begin(const char* value) {
  return Caliper().begin(attribute_named(name, properties), value), *this;
}
Annotation& Annotation::set(const char* value) {
  return Caliper().set(attribute_named(name, properties), value), *this;
}
void Annotation::end() { Caliper().end(attribute_named(name)); }

}  // namespace cali
