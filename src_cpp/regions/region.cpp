// The object that hpcprof.region() returns.
#include "regions/python.hpp"
#include "runtime/containers.hpp"

namespace hpcprof::python {
namespace {

// One `with` that has not ended. Threads and tasks may be inside the same object at once.
struct Entry {
  unsigned long thread;
  uint64_t task;
  uint64_t key;
  int scope;
};

struct Region {
  PyObject base;
  PyObject* name;
  PyObject* channel;
  int scope;
  size_t unrecorded;  // entries made before the profiler came
  Entry first;        // so that most objects allocate nothing; free while its key is 0
  Array<Entry> later;
};

PyTypeObject* type;
PyObject* asyncio_name;
std::atomic<PyObject*> get_running_loop, task_number;

// Null while the module is not imported, or only in part.
PyObject* function_in(PyObject* module, const char* name, std::atomic<PyObject*>& cache) {
  PyObject* function = module ? PyObject_GetAttrString(module, name) : nullptr;
  Py_XDECREF(module);
  if (!function) PyErr_Clear();
  return cache = function;
}

bool add(Region& region, const Entry& entry) {
  if (region.first.key || !region.later.empty()) return region.later.push(entry);
  region.first = entry;
  return true;
}

// The caller's newest entry. Failing that it is a generator that another thread or task has resumed.
Entry take(Region& region, unsigned long thread, uint64_t task) {
  const auto is_mine = [&](const Entry& entry) { return entry.key && entry.thread == thread && entry.task == task; };
  size_t after = region.later.size();
  while (after && !is_mine(region.later[after - 1])) --after;
  if (!after && !is_mine(region.first)) {
    if (region.unrecorded) return --region.unrecorded, Entry{};
    after = region.later.size();
  }
  const Entry entry = after ? region.later[after - 1] : region.first;
  if (after) {
    std::memmove(&region.later[after - 1], region.later.begin() + after, (region.later.size() - after) * sizeof entry);
    region.later.pop();
  } else {
    region.first.key = 0;
  }
  return entry;
}

__attribute__((noinline)) bool begin(Region& region, const hpcprof_table_v1& api) {
  Entry entry{PyThread_get_thread_ident(), 0, 0, region.scope == kAutomaticScope ? HPCPROF_TASK : region.scope};
  if (!find_task(entry.task)) return false;
  const Utf8 name(region.name), channel(region.channel);
  entry.key = api.begin(name.bytes, name.length, channel.bytes, channel.length, entry.scope, entry.task);
  bool added;
  Py_BEGIN_CRITICAL_SECTION(&region.base);
  added = add(region, entry);
  Py_END_CRITICAL_SECTION();
  if (!added) api.end(entry.key, entry.scope, entry.task), PyErr_NoMemory();
  return added;
}

__attribute__((noinline)) bool end(Region& region, const hpcprof_table_v1& api) {
  bool is_shared;
  Entry entry{};
  Py_BEGIN_CRITICAL_SECTION(&region.base);
  is_shared = region.unrecorded || !region.later.empty();
  if (!is_shared) entry = region.first, region.first.key = 0;
  Py_END_CRITICAL_SECTION();
  uint64_t task = 0;
  const bool found = !is_shared || find_task(task);
  if (is_shared) {
    Py_BEGIN_CRITICAL_SECTION(&region.base);
    entry = take(region, PyThread_get_thread_ident(), task);
    Py_END_CRITICAL_SECTION();
  }
  if (entry.key) api.end(entry.key, entry.scope, entry.task);
  return found;
}

PyObject* enter(PyObject* self, PyObject*) {
  Region& region = *reinterpret_cast<Region*>(self);
  if (!region.name) {
    PyErr_SetString(PyExc_TypeError, "hpcprof.region() needs a name, unless it decorates a function");
    return nullptr;
  }
  if (const hpcprof_table_v1* api = table) {
    if (!begin(region, *api)) return nullptr;
  } else {
    Py_BEGIN_CRITICAL_SECTION(self);
    ++region.unrecorded;
    Py_END_CRITICAL_SECTION();
  }
  return Py_NewRef(self);
}

PyObject* leave(PyObject* self, PyObject* const*, Py_ssize_t) {
  Region& region = *reinterpret_cast<Region*>(self);
  if (const hpcprof_table_v1* api = table) {
    if (!end(region, *api)) return nullptr;
  } else {
    Py_BEGIN_CRITICAL_SECTION(self);
    if (region.unrecorded) --region.unrecorded;
    Py_END_CRITICAL_SECTION();
  }
  Py_RETURN_NONE;
}

// (name, scope, channel), as hpcprof.region() takes them.
PyObject* arguments_of(PyObject* self) {
  constexpr const char* kScopes[] = {"thread", "process", "task"};
  const Region& region = *reinterpret_cast<Region*>(self);
  return Py_BuildValue("OzO", region.name ? region.name : Py_None,
                       region.scope == kAutomaticScope ? nullptr : kScopes[region.scope],
                       region.channel ? region.channel : Py_None);
}

PyObject* decorate(PyObject* self, PyObject* arguments, PyObject* keywords) {
  if (PyTuple_GET_SIZE(arguments) != 1 || (keywords && PyDict_GET_SIZE(keywords))) {
    PyErr_SetString(PyExc_TypeError, "a region takes one argument: the function to decorate");
    return nullptr;
  }
  PyObject* module = PyImport_ImportModule("hpcprof.regions.decorator");
  if (!module) return nullptr;
  PyObject* wrapper = PyObject_CallMethod(module, "decorate", "ON", PyTuple_GET_ITEM(arguments, 0), arguments_of(self));
  Py_DECREF(module);
  return wrapper;
}

// Dask, Ray and joblib pickle a decorated function with all that it refers to.
PyObject* reduce(PyObject* self, PyObject*) {
  PyObject* module = PyImport_ImportModule("hpcprof.regions");
  if (!module) return nullptr;
  PyObject* rebuild = PyObject_GetAttrString(module, "_rebuild");
  Py_DECREF(module);
  return rebuild ? Py_BuildValue("NN", rebuild, arguments_of(self)) : nullptr;
}

PyObject* describe(PyObject* self) {
  PyObject* arguments = arguments_of(self);
  if (!arguments) return nullptr;
  PyObject* text = PyUnicode_FromFormat("hpcprof.region(%R, scope=%R, channel=%R)", PyTuple_GET_ITEM(arguments, 0),
                                        PyTuple_GET_ITEM(arguments, 1), PyTuple_GET_ITEM(arguments, 2));
  Py_DECREF(arguments);
  return text;
}

void destroy(PyObject* self) {
  Region& region = *reinterpret_cast<Region*>(self);
  Py_XDECREF(region.name);
  Py_XDECREF(region.channel);
  if (region.later.begin()) region.later.release();
  PyObject_Free(self);
  Py_DECREF(type);
}

}  // namespace

bool find_task(uint64_t& task) {
  task = 0;
  PyObject* get_loop = get_running_loop;
  if (!get_loop) {
    if (!PyDict_GetItem(PyImport_GetModuleDict(), asyncio_name)) return true;
    if (!(get_loop = function_in(PyImport_GetModule(asyncio_name), "_get_running_loop", get_running_loop))) return true;
  }
  PyObject* loop = PyObject_CallNoArgs(get_loop);
  if (!loop) return false;
  PyObject* number_of = loop == Py_None ? nullptr : task_number.load();
  if (!number_of && loop != Py_None) {
    number_of = function_in(PyImport_ImportModule("hpcprof.regions.tasks"), "current_number", task_number);
  }
  PyObject* number = number_of ? PyObject_CallOneArg(number_of, loop) : nullptr;
  Py_DECREF(loop);
  if (number) task = PyLong_AsUnsignedLongLong(number);
  Py_XDECREF(number);
  return number || !number_of;
}

Utf8::Utf8(PyObject* text) {
  if (!text) return;
  Py_ssize_t size = 0;
  bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (!bytes || std::strlen(bytes) != static_cast<size_t>(size)) {
    PyErr_Clear();
    PyObject* encoded = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    escaped_ = encoded ? PyObject_CallMethod(encoded, "replace", "y#y", "", Py_ssize_t{1}, "\\x00") : nullptr;
    Py_XDECREF(encoded);
    PyErr_Clear();
    bytes = escaped_ ? PyBytes_AS_STRING(escaped_) : "(name lost)";
    size = static_cast<Py_ssize_t>(std::strlen(bytes));
  }
  length = static_cast<size_t>(size);
}

PyObject* create_region_type() {
  static PyMethodDef methods[4];
  methods[0] = {"__enter__", enter, METH_NOARGS, nullptr};
  methods[1] = {"__exit__", as_method(leave), METH_FASTCALL, nullptr};
  methods[2] = {"__reduce__", reduce, METH_NOARGS, nullptr};
  PyType_Slot slots[] = {{Py_tp_doc, const_cast<char*>("What hpcprof.region() returns.")},
                         {Py_tp_methods, methods},
                         {Py_tp_call, reinterpret_cast<void*>(decorate)},
                         {Py_tp_repr, reinterpret_cast<void*>(describe)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                         {0, nullptr}};
  PyType_Spec spec{"hpcprof.regions.Region", sizeof(Region), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  if (!(asyncio_name = PyUnicode_InternFromString("asyncio"))) return nullptr;
  type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return reinterpret_cast<PyObject*>(type);
}

PyObject* new_region(PyObject* name, int scope, PyObject* channel) {
  Region* region = PyObject_New(Region, type);
  if (!region) return nullptr;
  region->name = Py_XNewRef(name);
  region->channel = Py_XNewRef(channel);
  region->scope = scope;
  region->unrecorded = 0;
  region->first = {};
  region->later = {};
  return &region->base;
}

}  // namespace hpcprof::python
