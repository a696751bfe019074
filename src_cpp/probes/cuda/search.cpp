#include "probes/cuda/search.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <initializer_list>

#include "runtime/containers.hpp"
#include "runtime/elf_object.hpp"
#include "runtime/loaded_objects.hpp"

namespace hpcprof::cuda {
namespace {

using std::string_view;

constexpr int kNewestMajor = 13, kOldestMajor = 12;

class Path {
 public:
  explicit Path(string_view first, const char* second = "", const char* third = "") {
    const int length = std::snprintf(text_, sizeof text_, "%.*s%s%s", int(first.size()), first.data(), second, third);
    if (length >= int{sizeof text_}) *text_ = '\0';
  }
  operator const char*() const { return text_; }

 private:
  char text_[PATH_MAX];
};

string_view folder_of(string_view path) {
  const size_t slash = path.rfind('/');
  return slash == path.npos ? "." : string_view(path.data(), slash);
}

const char* after_prefix(const char* path, string_view file_prefix) {
  const char* slash = std::strrchr(path, '/');
  const char* file = slash ? slash + 1 : path;
  return std::strncmp(file, file_prefix.data(), file_prefix.size()) == 0 ? file + file_prefix.size() : nullptr;
}

// Empty for a file outside Python's folders of packages.
string_view package_folder_of(string_view path) {
  for (string_view name : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = path.rfind(name); at != path.npos) return {path.data(), at + name.size() - 1};
  }
  return "";
}

// Copies, because nothing may call the loader during a walk.
class LoadedPaths {
 public:
  LoadedPaths() {
    for_each_object([&](const dl_phdr_info& info) {
      if (ElfObject(info).contains(reinterpret_cast<void*>(open_cupti))) {
        own = info.dlpi_name;
      } else if (char* copy = strdup(info.dlpi_name); copy && !others.push(copy)) {
        std::free(copy);
      }
      return true;
    });
  }
  ~LoadedPaths() {
    for (char* path : others) std::free(path);
    others.release();
  }

  const char* own = "";
  Array<char*> others;
};

// For one major version. Each step is true once the library is open.
class Search {
 public:
  Search(const LoadedPaths& loaded, int major) : loaded_(loaded) {
    std::snprintf(file_, sizeof file_, "/libcupti.so.%d", major);
  }

  void* everywhere() {
    const bool found = beside_runtime() || in_python() || in_toolkits() || open(file_ + 1) ||
                       in_wheels(package_folder_of(loaded_.own));
    return found ? handle_ : nullptr;
  }

  void* only_in(string_view folder) { return in(folder, {""}) ? handle_ : nullptr; }

 private:
  bool open(const char* path) { return *path && (handle_ = dlopen(path, RTLD_LAZY | RTLD_LOCAL)); }

  bool in(string_view root, std::initializer_list<const char*> folders) {
    for (const char* folder : folders) {
      if (!root.empty() && open(Path(root, folder, file_))) return true;
    }
    return false;
  }

  bool in_wheels(string_view packages) { return in(packages, {"/nvidia/cu13/lib", "/nvidia/cuda_cupti/lib"}); }
  bool in_toolkit(string_view root) { return in(root, {"/extras/CUPTI/lib64", "/lib64", "/lib"}); }

  bool beside_runtime() {
    for (const char* path : loaded_.others) {
      if (after_prefix(path, "libcudart") && in(folder_of(path), {"", "/../../cuda_cupti/lib", "/../extras/CUPTI/lib64",
                                                                  "/../../../extras/CUPTI/lib64"})) {
        return true;
      }
    }
    return false;
  }

  bool in_python() {
    string_view tried;
    for (const char* path : loaded_.others) {
      const string_view packages = package_folder_of(path);
      if (packages.empty() || packages == tried) continue;
      if (in_wheels(tried = packages)) return true;
    }
    // Unlike /proc/self/exe, these still lead into a virtual environment. For a script, the first is the interpreter.
    return dlsym(RTLD_DEFAULT, "Py_IsInitialized") &&
           (in_environment_of(program_invocation_name) ||
            in_environment_of(reinterpret_cast<char*>(getauxval(AT_EXECFN))));
  }

  bool in_environment_of(const char* program) {
    if (!program || !std::strchr(program, '/')) return false;
    glob_t matches{};
    bool found = false;
    if (glob(Path(folder_of(program), "/../lib/python3*/site-packages"), 0, nullptr, &matches) == 0) {
      for (size_t at = 0; at < matches.gl_pathc && !found; ++at) found = in_wheels(matches.gl_pathv[at]);
    }
    globfree(&matches);
    return found;
  }

  bool in_toolkits() {
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"}) {
      if (const char* root = std::getenv(variable); root && in_toolkit(root)) return true;
    }
    return in_toolkit_of_nvcc() || in_toolkit("/usr/local/cuda");
  }

  bool in_toolkit_of_nvcc() {
    for (const char* list = std::getenv("PATH"); list && *list; list += *list == ':') {
      const string_view folder(list, std::strcspn(list, ":"));
      list += folder.size();
      if (char* nvcc = folder.empty() ? nullptr : realpath(Path(folder, "/nvcc"), nullptr)) {
        const bool found = in_toolkit(folder_of(folder_of(nvcc)));
        std::free(nvcc);
        return found;
      }
    }
    return false;
  }

  const LoadedPaths& loaded_;
  char file_[32];
  void* handle_ = nullptr;
};

}  // namespace

void* open_cupti(int driver_major) {
  const char* chosen = std::getenv(kCuptiVariable);
  if (chosen && !*chosen) chosen = nullptr;
  if (chosen && access(Path(chosen, "/."), F_OK) != 0) return dlopen(chosen, RTLD_LAZY | RTLD_LOCAL);

  const LoadedPaths loaded;
  int runtime_major = 0;
  for (const char* path : loaded.others) {
    if (!chosen && (after_prefix(path, "libcupti.so") || after_prefix(path, "libcupti-"))) {
      return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    }
    const char* rest = runtime_major ? nullptr : after_prefix(path, "libcudart");
    if (const char* version = rest ? std::strstr(rest, ".so.") : nullptr) runtime_major = std::atoi(version + 4);
  }
  const bool prefer_old = runtime_major && runtime_major <= kOldestMajor;
  for (int major : {prefer_old ? kOldestMajor : kNewestMajor, prefer_old ? kNewestMajor : kOldestMajor}) {
    if (driver_major && major > driver_major) continue;  // it would not start
    Search search(loaded, major);
    if (void* handle = chosen ? search.only_in(chosen) : search.everywhere()) return handle;
  }
  return nullptr;
}

}  // namespace hpcprof::cuda
