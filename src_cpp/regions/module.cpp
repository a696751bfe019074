// hpcprof._regions: the functions, which check their arguments alike whether or not the process is profiled.
#include "regions/python.hpp"

namespace hpcprof::python {
namespace {

enum Word { kThread, kProcess, kTask, kName, kChannel, kScope, kWordCount };
static_assert(kThread == int{HPCPROF_THREAD} && kProcess == int{HPCPROF_PROCESS} && kTask == int{HPCPROF_TASK});
constexpr const char* kWords[kWordCount] = {"thread", "process", "task", "name", "channel", "scope"};
PyObject* words[kWordCount];

// The one from `first` to `last` that `text` is, or -1. Literals are interned, and so found by address.
int find_word(PyObject* text, int first, int last) {
  for (int word = first; word <= last; ++word) {
    if (text == words[word]) return word;
  }
  for (int word = first; word <= last; ++word) {
    if (PyUnicode_Check(text) && PyUnicode_Compare(text, words[word]) == 0) return word;
  }
  return -1;
}

// Puts each argument at its keyword's place in `values`, where None is null.
bool parse(const char* function, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords, Word last,
           PyObject** values) {
  if (count > 1) {
    PyErr_Format(PyExc_TypeError, "hpcprof.%s() takes only the name by position: write %schannel=", function,
                 last == kScope ? "scope= and " : "");
    return false;
  }
  if (count && arguments[0] != Py_None) values[kName] = arguments[0];
  for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
    PyObject* keyword = PyTuple_GET_ITEM(keywords, index);
    const int word = find_word(keyword, kName, last);
    if (word < 0 || (word == kName && count)) {
      PyErr_Format(PyExc_TypeError, "hpcprof.%s() got %s %R", function,
                   word < 0 ? "an unexpected keyword argument" : "multiple values for argument", keyword);
      return false;
    }
    if (arguments[count + index] != Py_None) values[word] = arguments[count + index];
  }
  return true;
}

bool check_text(const char* what, PyObject* value) {
  if (PyUnicode_Check(value)) return true;
  PyErr_Format(PyExc_TypeError, "%s must be a str, not %s", what, Py_TYPE(value)->tp_name);
  return false;
}

bool check_channel(PyObject* channel) { return !channel || check_text("a channel", channel); }

PyObject* region(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  PyObject* values[kWordCount] = {};
  if (!parse("region", arguments, count, keywords, kScope, values) || !check_channel(values[kChannel])) return nullptr;
  int scope = kAutomaticScope;
  if (values[kScope] && (scope = find_word(values[kScope], kThread, kTask)) < 0) {
    return PyErr_Format(PyExc_ValueError, "a region's scope must be 'thread', 'process' or 'task', not %R",
                        values[kScope]);
  }
  PyObject* name = values[kName];
  if (!name || PyUnicode_Check(name)) return new_region(name, scope, values[kChannel]);
  if (!PyCallable_Check(name) && !PyObject_TypeCheck(name, &PyClassMethod_Type)) {
    return check_text("a region's name", name), nullptr;
  }
  PyObject* unnamed = new_region(nullptr, scope, values[kChannel]);
  PyObject* wrapper = unnamed ? PyObject_CallOneArg(unnamed, name) : nullptr;
  Py_XDECREF(unnamed);
  return wrapper;
}

PyObject* mark(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  PyObject* values[kWordCount] = {};
  if (!parse("mark", arguments, count, keywords, kChannel, values) || !check_channel(values[kChannel]) ||
      !check_text("a mark's name", values[kName] ? values[kName] : Py_None)) {
    return nullptr;
  }
  if (const hpcprof_table_v1* api = table) {
    uint64_t task = 0;  // the hpcprof that runs this program may be of an earlier release
    if (api->size > offsetof(hpcprof_table_v1, mark_in_task) && !find_task(task)) return nullptr;
    const Utf8 name(values[kName]), channel(values[kChannel]);
    task ? api->mark_in_task(name.bytes, name.length, channel.bytes, channel.length, task)
         : api->mark(name.bytes, name.length, channel.bytes, channel.length);
  }
  Py_RETURN_NONE;
}

PyObject* switch_channel(PyObject*, PyObject* arguments) {
  PyObject* name;
  int on;
  if (!PyArg_ParseTuple(arguments, "Op", &name, &on) || !check_channel(name)) return nullptr;
  if (const hpcprof_table_v1* api = table) {
    const Utf8 channel(name);
    api->switch_channel(channel.bytes, channel.length, on);
  }
  Py_RETURN_NONE;
}

PyObject* pause(PyObject*, PyObject*) {
  if (const hpcprof_table_v1* api = table) api->pause();
  Py_RETURN_NONE;
}

PyObject* resume(PyObject*, PyObject*) {
  if (const hpcprof_table_v1* api = table) api->resume();
  Py_RETURN_NONE;
}

PyObject* attach(PyObject*, PyObject*) {
  const uintptr_t found = hpcprof_look_();
  if (found != 1) table = reinterpret_cast<const hpcprof_table_v1*>(found);
  return PyBool_FromLong(found != 1);
}

PyMethodDef functions[] = {
    {"region", as_method(region), METH_FASTCALL | METH_KEYWORDS,
     "region(name=None, *, scope=None, channel=None)\n--\n\n"
     "A named part of the program, as a context manager or a decorator.\n\n"
     "`scope` is 'thread', 'process' or 'task'; by default the running asyncio task, or else the thread.\n"
     "A decorator with no name takes that of its function."},
    {"mark", as_method(mark), METH_FASTCALL | METH_KEYWORDS, "mark(name, *, channel=None)\n--\n\nRecords a moment."},
    {"pause", pause, METH_NOARGS, "pause()\n--\n\nStops recording this process, on all its threads, until resume()."},
    {"resume", resume, METH_NOARGS, "resume()\n--\n\nRecords again, after any number of pauses or --start-paused."},
    {"switch_channel", switch_channel, METH_VARARGS, nullptr},
    {"attach", attach, METH_NOARGS, nullptr},
    {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "hpcprof._regions", nullptr, -1, functions, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__regions() {
  for (int word = 0; word < kWordCount; ++word) {
    if (!(words[word] = PyUnicode_InternFromString(kWords[word]))) return nullptr;
  }
  PyObject* type = create_region_type();
  PyObject* module = type ? PyModule_Create(&definition) : nullptr;
  if (module && PyModule_AddObjectRef(module, "Region", type) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
  if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}

}  // namespace hpcprof::python
