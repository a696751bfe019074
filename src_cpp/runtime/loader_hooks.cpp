#include "runtime/loader_hooks.hpp"

#include <dlfcn.h>

#include <cstring>
#include <iterator>

#include "runtime/hooks.hpp"
#include "runtime/loaded_objects.hpp"

// The loader looks at the return address of dlopen and dlsym: for RUNPATH, $ORIGIN and RTLD_NEXT. A wrapper in C would
// change their meaning. So each entry asks `choose(first argument, second argument, return address)` where to go, and
// jumps there with the caller's arguments and return address in place.
#if defined(__x86_64__)
#define HPCPROF_DISPATCH(choose)                                                                \
  "endbr64\n push %rdi\n .cfi_adjust_cfa_offset 8\n push %rsi\n .cfi_adjust_cfa_offset 8\n"     \
  "push %rdx\n .cfi_adjust_cfa_offset 8\n mov 24(%rsp), %rdx\n call " #choose                   \
  "\n pop %rdx\n .cfi_adjust_cfa_offset -8\n pop %rsi\n .cfi_adjust_cfa_offset -8\n pop %rdi\n" \
  ".cfi_adjust_cfa_offset -8\n jmp *%rax\n"
#else
#define HPCPROF_DISPATCH(choose)                                                                  \
  "hint 34\n stp x29, x30, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n .cfi_offset 29, -32\n"        \
  ".cfi_offset 30, -24\n mov x29, sp\n stp x0, x1, [sp, 16]\n mov x2, x30\n bl " #choose          \
  "\n mov x16, x0\n ldp x0, x1, [sp, 16]\n ldp x29, x30, [sp], 32\n .cfi_adjust_cfa_offset -32\n" \
  ".cfi_restore 29\n .cfi_restore 30\n br x16\n"
#endif

#define HPCPROF_ENTRY(entry, choose)                                                                        \
  extern "C" __attribute__((visibility("hidden"))) void entry();                                            \
  asm(".pushsection .text\n .p2align 4\n .globl " #entry "\n .hidden " #entry "\n .type " #entry            \
      ", %function\n" #entry ":\n .cfi_startproc\n" HPCPROF_DISPATCH(choose) ".cfi_endproc\n .size " #entry \
                                                                             ", . - " #entry "\n .popsection")

HPCPROF_ENTRY(hpcprof_dlopen, hpcprof_choose_dlopen);
HPCPROF_ENTRY(hpcprof_dlsym, hpcprof_choose_dlsym);

namespace hpcprof {
namespace {

int dladdr_of_original(const void* address, Dl_info* info);

Hook loader_hooks[] HPCPROF_HOOK_TABLE = {{"dlopen", reinterpret_cast<void*>(hpcprof_dlopen)},
                                          {"dlsym", reinterpret_cast<void*>(hpcprof_dlsym)},
                                          {"dladdr", reinterpret_cast<void*>(dladdr_of_original)}};
constexpr Hook& dlopen_hook = loader_hooks[0];
constexpr Hook& dlsym_hook = loader_hooks[1];

const char* answered_prefix;
void* answer;

void* dlopen_and_hook(const char* path, int flags) {
  void* handle = dlopen_hook.next_as<void*(const char*, int)>()(path, flags);
  if (handle) apply_hooks();
  return handle;
}

// Programs find their MPI library's folder with dladdr(MPI_Init).
int dladdr_of_original(const void* address, Dl_info* info) {
  return loader_hooks[2].next_as<int(const void*, Dl_info*)>()(behind_wrapper(address), info);
}

void* wrapper_of(void*, const char* name) { return find_hook(name)->wrapper; }

}  // namespace

extern "C" __attribute__((used)) void* hpcprof_choose_dlopen(const char* path, int flags, const void*) {
  if (flags & RTLD_DEEPBIND) expect_deep_binding();
  apply_hooks();
  // Only a plain path means the same from here. Any other library is hooked at the next dlsym or dlopen.
  const bool plain = path && std::strchr(path, '/') && !std::strchr(path, '$');
  return plain ? reinterpret_cast<void*>(dlopen_and_hook) : dlopen_hook.next.load();
}

extern "C" __attribute__((used)) void* hpcprof_choose_dlsym(void* handle, const char* name, const void* caller) {
  apply_hooks();
  if (answer && handle != RTLD_NEXT && handle != RTLD_DEFAULT &&
      std::strncmp(name, answered_prefix, std::strlen(answered_prefix)) == 0) {
    return answer;
  }
  // RTLD_NEXT is another tool going down the chain, which the call has already entered through us.
  Hook* hook = handle == RTLD_NEXT ? nullptr : find_hook(name);
  if (hook && hook != &dlopen_hook && hook != &dlsym_hook) {
    void* target = handle == RTLD_DEFAULT ? predict_binding(caller, name)
                                          : dlsym_hook.next_as<void*(void*, const char*)>()(handle, name);
    if (bind_hook(*hook, target) == Binding::kBound) return reinterpret_cast<void*>(wrapper_of);
  }
  return dlsym_hook.next.load();
}

void answer_lookups(const char* prefix, void* (*look_up)(void*, const char*)) {
  answered_prefix = prefix;
  answer = reinterpret_cast<void*>(look_up);
}

void install_loader_hooks() {
  keep_walks_out_of_forks();
  add_hooks(loader_hooks, std::size(loader_hooks));
}

}  // namespace hpcprof
