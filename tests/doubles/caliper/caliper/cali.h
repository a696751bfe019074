/* The part of Caliper's annotation interface that the test programs use. They compile against the real one too. */
#pragma once

#include <stdint.h>

typedef uint64_t cali_id_t;
typedef enum { CALI_TYPE_INT = 2, CALI_TYPE_STRING = 4, CALI_TYPE_DOUBLE = 6, CALI_TYPE_BOOL = 7 } cali_attr_type;
enum {
  CALI_ATTR_DEFAULT = 0,
  CALI_ATTR_ASVALUE = 1,
  CALI_ATTR_SCOPE_PROCESS = 12,
  CALI_ATTR_SCOPE_THREAD = 20,
  CALI_ATTR_SCOPE_TASK = 24,
  CALI_ATTR_SKIP_EVENTS = 64,
  CALI_ATTR_HIDDEN = 128,
  CALI_ATTR_NESTED = 256,
  CALI_ATTR_GLOBAL = 512,
  CALI_ATTR_UNALIGNED = 1024
};

#ifdef __cplusplus
extern "C" {
#endif
const char* cali_caliper_version(void);
cali_id_t cali_create_attribute(const char* name, cali_attr_type type, int properties);
cali_id_t cali_find_attribute(const char* name);
cali_id_t cali_make_loop_iteration_attribute(const char* name);
void cali_begin_region(const char* name);
void cali_end_region(const char* name);
void cali_begin_phase(const char* name);
void cali_end_phase(const char* name);
void cali_begin_comm_region(const char* name);
void cali_end_comm_region(const char* name);
void cali_begin_int(cali_id_t attribute, int value);
void cali_begin_string(cali_id_t attribute, const char* value);
void cali_set_string(cali_id_t attribute, const char* value);
void cali_end(cali_id_t attribute);
void cali_begin_byname(const char* attribute);
void cali_begin_double_byname(const char* attribute, double value);
void cali_set_int_byname(const char* attribute, int value);
void cali_set_global_int_byname(const char* attribute, int value);
void cali_end_byname(const char* attribute);
#ifdef __cplusplus
}
#endif

#define CALI_MARK_BEGIN cali_begin_region
#define CALI_MARK_END cali_end_region
#define CALI_MARK_FUNCTION_BEGIN cali_begin_region(__func__)
#define CALI_MARK_FUNCTION_END cali_end_region(__func__)
#define CALI_MARK_PHASE_BEGIN cali_begin_phase
#define CALI_MARK_PHASE_END cali_end_phase
#define CALI_MARK_COMM_REGION_BEGIN cali_begin_comm_region
#define CALI_MARK_COMM_REGION_END cali_end_comm_region
#define CALI_MARK_LOOP_BEGIN(id, name)                  \
  cali_begin_string(cali_find_attribute("loop"), name); \
  cali_id_t iterations_##id = cali_make_loop_iteration_attribute(name)
#define CALI_MARK_LOOP_END(id) cali_end(cali_find_attribute("loop"))
#define CALI_MARK_ITERATION_BEGIN(id, number) cali_begin_int(iterations_##id, number)
#define CALI_MARK_ITERATION_END(id) cali_end(iterations_##id)

#ifdef __cplusplus
namespace cali {

struct ScopeAnnotation {
  explicit ScopeAnnotation(const char* name);
  ~ScopeAnnotation();
};

struct Loop {
  struct Iteration {
    Iteration(const Loop& loop, int number);
    ~Iteration();
    cali_id_t attribute;
  };
  explicit Loop(const char* name);
  void end();
  cali_id_t iterations;
};

struct Annotation {
  Annotation(const char* name, int properties = 0) : name(name), properties(properties) {}
  Annotation& begin();
  Annotation& begin(int value);
  Annotation& begin(const char* value);
  Annotation& set(const char* value);
  void end();
  const char* name;
  int properties;
};

}  // namespace cali

#define CALI_CXX_MARK_FUNCTION cali::ScopeAnnotation function_region(__func__)
#define CALI_CXX_MARK_SCOPE(name) cali::ScopeAnnotation scope_region(name)
#define CALI_CXX_MARK_LOOP_BEGIN(id, name) cali::Loop loop_##id(name)
#define CALI_CXX_MARK_LOOP_END(id) loop_##id.end()
#define CALI_CXX_MARK_LOOP_ITERATION(id, number) cali::Loop::Iteration iteration_##id(loop_##id, number)
#endif
