#include "runtime/hooks.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/containers.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/loaded_objects.hpp"
#include "runtime/modules.hpp"
#include "runtime/thread.hpp"
#include "runtime/warnings.hpp"

// There is no lock of ours here. Libraries call dlopen and dlsym from their constructors, with the loader's lock held,
// so one of ours around our own use of the loader could deadlock. What changes is touched only inside
// dl_iterate_phdr, which excludes other callers and keeps objects mapped, and in which nothing may call the loader.

namespace hpcprof {
namespace {

struct Generation {
  unsigned long long loads = 0, unloads = 0;
  bool operator==(const Generation& other) const { return loads == other.loads && unloads == other.unloads; }
};

struct Import {
  void** slot;
  Hook* hook;
  void* target;
  bool bound;
  bool read_only;
};

struct Scan {
  Generation generation;
  Array<Import> imports;
  Array<uintptr_t> objects;
};

HashMap<Hook*> hooks_by_name;
bool first_letters[256];  // most symbols are turned away without hashing them
Generation applied;
HashMap<bool> rewritten;  // objects, by their lowest address
uintptr_t executable_low, executable_high;
std::atomic<bool> deep_binding;
HPCPROF_THREAD_LOCAL bool applying;

// Mangled C++ names all start alike, so a few more of their letters count.
uint8_t initial(const char* name) {
  if (name[0] != '_') return static_cast<uint8_t>(name[0]);
  return static_cast<uint8_t>(hash_text({name, strnlen(name, 8)}) | 0x80);
}

// Runs `action` with the list of objects locked.
template <class Action>
void with_objects_locked(Action action) {
  for_each_object([&](const dl_phdr_info& info) {
    action(Generation{info.dlpi_adds, info.dlpi_subs});
    return false;
  });
}

// An executable that is not position-independent and takes a function's address lends that function the address of
// its own PLT entry. That entry leads to the slot that we rewrite, so as `next` it would loop.
bool is_plt_alias(void* address) {
  if (reinterpret_cast<uintptr_t>(address) - executable_low >= executable_high - executable_low) return false;
  Dl_info info;
  void* symbol = nullptr;
  return !dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) || !symbol ||
         static_cast<const Elf64_Sym*>(symbol)->st_shndx == SHN_UNDEF;
}

// A library that was unloaded may come back at another address.
void forget_unloaded_targets() {
  hooks_by_name.for_each([](uint64_t, Hook* hook) {
    void* target = hook->next.load();
    bool loaded = false;
    if (target) for_each_object([&](const dl_phdr_info& info) { return !(loaded = ElfObject(info).contains(target)); });
    if (target && !loaded) hook->next.compare_exchange_strong(target, nullptr);
  });
}

// False if the list of objects changed, since a new one may be only half relocated.
bool collect_imports(Scan& scan) {
  const uintptr_t page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  bool steady = true;
  for_each_object([&](const dl_phdr_info& info) {
    if (!(steady = scan.generation == Generation{info.dlpi_adds, info.dlpi_subs})) return false;
    const ElfObject object(info);
    // After an unload, another object may sit at an address that we know.
    const bool known = scan.generation.unloads == applied.unloads && rewritten.find(object.low());
    if (known || object.contains(&applied) || !scan.objects.push(object.low())) return true;
    object.for_each_binding([&](const char* name, void** slot, bool own) {
      Hook* hook = find_hook(name);
      void* value = hook && (!own || hook->own_calls) ? __atomic_load_n(slot, __ATOMIC_RELAXED) : nullptr;
      if (!value || value == hook->wrapper) return;
      // Until its first use, a lazily bound slot points back into its own object.
      (void)scan.imports.push({slot, hook, value, !object.contains(value), object.is_protected(slot, page_size)});
    });
    return true;
  });
  return steady;
}

void rewrite(const Import& import) {
  const size_t page_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(import.slot) & ~(page_size - 1));
  if (import.read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(import.slot, import.hook->wrapper, __ATOMIC_RELEASE);
  if (import.read_only) mprotect(page, page_size, PROT_READ);
}

void report_second_definition(const Hook& hook) {
  static std::atomic<bool> reported;
  // These hooks record nothing, and wheels commonly bring a libgomp each.
  const bool harmless = std::strncmp(hook.name, "dl", 2) == 0 || std::strncmp(hook.name, "GOMP_", 5) == 0 ||
                        std::strcmp(hook.name, "getenv") == 0;
  if (harmless || reported.exchange(true)) return;
  report("Two libraries in one process define %s. Calls to the second are not recorded.", hook.name);
}

bool rewrite_new_objects(Scan& scan) {
  // dladdr waits for the loader's lock: after it, every object counted in scan.generation is fully relocated.
  Dl_info self;
  dladdr(&applied, &self);
  if (!collect_imports(scan)) return false;
  for (Import& import : scan.imports) {
    if (!import.bound) import.target = predict_binding(import.slot, import.hook->name);
    const Binding binding = bind_hook(*import.hook, import.target);
    if (binding == Binding::kTaken) report_second_definition(*import.hook);
    if (binding != Binding::kBound) import.slot = nullptr;
  }
  bool steady = false;
  with_objects_locked([&](Generation generation) {
    if (!(steady = generation == scan.generation)) return;
    for (const Import& import : scan.imports) {
      if (import.slot) rewrite(import);
    }
    if (generation.unloads != applied.unloads) rewritten.release();
    for (uintptr_t object : scan.objects) rewritten.insert(object);
    applied = generation;
  });
  return steady;
}

void* open_object(const void* inside) {
  Dl_info info;
  link_map* object = nullptr;
  if (!dladdr1(inside, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) || !*object->l_name) return nullptr;
  return dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

void* find_in_own_scope(const void* inside, const char* name) {
  void* object = open_object(inside);
  void* symbol = object ? dlsym(object, name) : nullptr;
  if (object) dlclose(object);
  dlerror();  // the application must not find our failures there
  return symbol;
}

bool has_companion(const Hook& hook, void* target) {
  static std::atomic<void*> last_accepted;  // a library's functions are bound one after another
  if (!hook.companion || in_same_object(target, last_accepted)) return true;
  const bool global = dlsym(RTLD_DEFAULT, hook.name) == target && dlsym(RTLD_DEFAULT, hook.companion);
  dlerror();
  if (!global && !find_in_own_scope(target, hook.companion)) return false;
  last_accepted = target;
  return true;
}

}  // namespace

void add_hooks(Hook* hooks, size_t count, const char* companion) {
  for_each_object([](const dl_phdr_info& info) {  // the executable comes first
    executable_low = ElfObject(info).low();
    executable_high = ElfObject(info).high();
    return false;
  });
  for (Hook* hook = hooks; hook != hooks + count; ++hook) {
    hook->companion = companion;
    if (Hook** entry = hooks_by_name.insert(hash_text(hook->name))) *entry = hook;
    first_letters[initial(hook->name)] = true;
  }
}

Hook* find_hook(const char* name) {
  if (!first_letters[initial(name)]) return nullptr;
  Hook** hook = hooks_by_name.find(hash_text(name));
  return hook && std::strcmp((*hook)->name, name) == 0 ? *hook : nullptr;
}

Binding bind_hook(Hook& hook, void* target) {
  if (target && hook.next == target) return Binding::kBound;
  if (!target || target == hook.wrapper || is_plt_alias(target) || !has_companion(hook, target)) return Binding::kUnfit;
  void* next = nullptr;
  return hook.next.compare_exchange_strong(next, target) || next == target ? Binding::kBound : Binding::kTaken;
}

const void* behind_wrapper(const void* address) {
  const void* found = address;
  if (!in_same_object(address, &applied)) return found;
  hooks_by_name.for_each([&](uint64_t, Hook* hook) {
    if (hook->wrapper == address && hook->next) found = hook->next;
  });
  return found;
}

void apply_hooks() {
  if (applying) return;
  applying = true;
  KeepErrno keep;
  for (bool done = false; !done;) {
    Scan scan;
    bool unloaded = false;
    with_objects_locked([&](Generation generation) {
      scan.generation = generation;
      done = generation == applied;
      unloaded = generation.unloads != applied.unloads;
    });
    if (done) break;
    if (unloaded) forget_unloaded_targets();
    done = rewrite_new_objects(scan);
    scan.imports.release();
    scan.objects.release();
    if (Thread* thread = done && Thread::any() ? Thread::current() : nullptr) describe_new_modules(*thread);
  }
  applying = false;
}

void* find_symbol(const void* inside, const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol && is_plt_alias(symbol)) symbol = dlsym(RTLD_NEXT, name);
  dlerror();
  return symbol ? symbol : find_in_own_scope(inside, name);
}

void expect_deep_binding() { deep_binding = true; }

void* predict_binding(const void* inside, const char* name) {
  void* symbol = find_symbol(inside, name);
  void* own = deep_binding ? find_in_own_scope(inside, name) : nullptr;
  return own && own != symbol ? nullptr : symbol;
}

void pin_object(const void* inside) { open_object(inside); }

}  // namespace hpcprof
