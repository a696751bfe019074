// What the two halves of hpcprof._regions share. It is on CPython's own API: pybind11 would cost more for each call
// than a region does, and would bring libstdc++ into the application.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <atomic>
#include <cstring>

#include "hpcprof.h"

#if PY_VERSION_HEX < 0x030D0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

namespace hpcprof::python {

// Null while the process is not profiled.
inline std::atomic<const hpcprof_table_v1*> table;

constexpr int kAutomaticScope = -1;

// Any str as UTF-8, with backslash escapes for zero bytes and lone surrogates. Null is the empty text.
class Utf8 {
 public:
  explicit Utf8(PyObject* text);
  ~Utf8() { Py_XDECREF(escaped_); }
  Utf8(const Utf8&) = delete;
  Utf8& operator=(const Utf8&) = delete;

  const char* bytes = nullptr;
  size_t length = 0;

 private:
  PyObject* escaped_ = nullptr;
};

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// The running asyncio task's number, or 0. False if Python raised, as a signal's handler may anywhere.
bool find_task(uint64_t& task);

// Borrowed; null after an error.
PyObject* create_region_type();

// `name` and `channel` are str or null.
PyObject* new_region(PyObject* name, int scope, PyObject* channel);

}  // namespace hpcprof::python
