// The hook layer: sends calls to named functions through a probe's wrappers, however their library was loaded.
//
// It rewrites the callers' import tables, and the results of dlsym, and exports nothing. So a program that tests a
// weak symbol sees the truth, and another preloaded tool is simply the next function in the chain.
#pragma once

#include <atomic>
#include <cstddef>

// For every global array of Hooks: it is filled in at load, and that must come before the probes are installed.
#define HPCPROF_HOOK_TABLE __attribute__((init_priority(1000)))

namespace hpcprof {

struct Hook {
  const char* name;
  void* wrapper;
  // What callers would have reached without us; set before the wrapper can run. There is one: callers that are bound
  // to a second definition of the same name are left alone.
  std::atomic<void*> next{nullptr};
  const char* companion = nullptr;
  bool own_calls = false;  // also those that the defining library makes through its own import table

  template <class Function>
  Function* next_as() const {
    return reinterpret_cast<Function*>(next.load(std::memory_order_relaxed));
  }
};

// Only while the probes are being installed. The hooks must last as long as the process.
// With `companion`, they pass over a library that lacks that symbol: a stub that only borrows the names.
void add_hooks(Hook* hooks, size_t count, const char* companion = nullptr);

// Rewrites the objects that were loaded since the last call. Cheap where there are none.
void apply_hooks();

Hook* find_hook(const char* name);

enum class Binding { kBound, kTaken, kUnfit };

// Makes `hook` lead to `target`, unless it leads elsewhere already.
Binding bind_hook(Hook& hook, void* target);

// The function that a wrapper stands for. Any other address is returned as it is.
const void* behind_wrapper(const void* address);

// What `name` means to the object that contains the address `inside`: the global scope first, since a program's own
// copy of a variable is there, and then that object's dependencies. Never one of our wrappers. Null if there is none.
void* find_symbol(const void* inside, const char* name);

// The same, for a call that the loader has yet to bind. Null also where that is in doubt: an object opened with
// RTLD_DEEPBIND prefers its own scope, and nothing tells which objects those are.
void* predict_binding(const void* inside, const char* name);
void expect_deep_binding();

// Keeps the object that contains `inside` loaded, so that what find_symbol gave stays valid.
void pin_object(const void* inside);

}  // namespace hpcprof
