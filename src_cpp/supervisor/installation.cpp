#include "supervisor/installation.hpp"

#include <gnu/libc-version.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <initializer_list>

#include "runtime/containers.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {
namespace {

constexpr const char* kPython = "python" HPCPROF_PYTHON_VERSION;

// -I hides the folders of `pip install --user` and `--target`, so the one that holds the package is put back,
// with its .pth files: Spack's recipe lists the dependencies in one.
constexpr const char* kBootstrap =
    "import site, sys; own = sys.argv[1]; own in sys.path or sys.path.insert(0, own) or site.addsitedir(own); "
    "from %s import main; sys.exit(main(sys.argv[2:]))";

const char* own_folder() {
  char* path = realpath("/proc/self/exe", nullptr);
  if (!path) return nullptr;
  *std::strrchr(path, '/') = '\0';
  return path;
}

// The folder that holds the package: for the copy of this executable inside it, then for pip's layouts.
const char* site_folder() {
  const char* here = own_folder();
  if (!here) {
    say(format("/proc/self/exe: %s: a container needs /proc mounted", std::strerror(errno)));
    return nullptr;
  }
  for (const char* relative : {"../..", "../lib/python" HPCPROF_PYTHON_VERSION "/site-packages",
                               "../lib64/python" HPCPROF_PYTHON_VERSION "/site-packages",
                               "../lib/python" HPCPROF_PYTHON_VERSION "/dist-packages", ".."}) {
    if (access(format("%s/%s/hpcprof/native/hpcprof", here, relative), F_OK) == 0) {
      return realpath(format("%s/%s", here, relative), nullptr);
    }
  }
  say(format("the package is not installed beside %s/hpcprof: use `python -m hpcprof`", here));
  return nullptr;
}

// Probes that were built for a glibc before 2.34 name two libraries which later ones keep as empty files. An image that
// was cut down to what its programs use may lack them, and the loader would then end the application.
const char* missing_part_of_glibc() {
  if (__GLIBC_PREREQ(2, 34) || strverscmp(gnu_get_libc_version(), "2.34") < 0) return nullptr;
  const char* missing = nullptr;
  const auto look_beside_libc = [](dl_phdr_info* object, size_t, void* result) {
    const char* name = std::strstr(object->dlpi_name, "/libc.so.6");
    if (!name || std::strstr(object->dlpi_name, "/glibc-hwcaps/")) return 0;
    for (const char* part : {"libdl.so.2", "libpthread.so.0"}) {
      const char* path = format("%.*s/%s", static_cast<int>(name - object->dlpi_name), object->dlpi_name, part);
      if (access(path, F_OK) != 0) *static_cast<const char**>(result) = path;
    }
    return 1;
  };
  dl_iterate_phdr(look_beside_libc, &missing);
  return missing;
}

}  // namespace

const char* native_file(const char* name) {
  const char* site = site_folder();
  const char* path = site ? format("%s/hpcprof/native/%s", site, name) : nullptr;
  if (!path || access(path, R_OK) == 0) return path;
  say(format("%s: %s", path, std::strerror(errno)));
  return nullptr;
}

const char* probe_library() {
  if (const char* part = missing_part_of_glibc()) {
    say(format("%s is missing, a part of glibc that the probes need", part));
    return nullptr;
  }
  const char* path = native_file("libhpcprof.so");
  const char* special = path ? std::strpbrk(path, std::strchr(path, ' ') ? ":;" : ":") : nullptr;
  if (!special) return path;
  say(format("the loader cannot take a path with '%c' in it: move or mount %s elsewhere", *special, path));
  return nullptr;
}

void exec_python(const char* module, char** arguments) {
  const char* site = site_folder();
  if (!site) return;
  Array<const char*> words;
  bool whole = true;
  for (const char* word : {"", "-I", "-c", static_cast<const char*>(format(kBootstrap, module)), site}) {
    whole &= words.push(word);
  }
  do whole &= words.push(*arguments);
  while (*arguments++);
  if (!whole) return say("out of memory");

  const auto attempt = [&](const char* python) {
    words[0] = python;
    execvp(python, const_cast<char**>(words.begin()));
  };
  // A bundle's comes first: a container inherits the variable from the host, whose Python it cannot see.
  if (access(format("%s/../../../bundle.txt", site), F_OK) == 0) {
    const char* own = format("%s/libexec/%s", realpath(format("%s/../../..", site), nullptr), kPython);
    attempt(own);
    return say(format("cannot start %s: %s", own, std::strerror(errno)));
  }
  if (const char* chosen = variable("HPCPROF_PYTHON")) {
    attempt(chosen);
    return say(format("cannot start HPCPROF_PYTHON=%s: %s", chosen, std::strerror(errno)));
  }
  attempt(format("%s/%s", own_folder(), kPython));
  if (access(format("%s/../pyvenv.cfg", own_folder()), F_OK) == 0) attempt(format("%s/python", own_folder()));
  attempt(HPCPROF_BUILD_PYTHON);
  attempt(kPython);
  say(format("cannot find %s: set HPCPROF_PYTHON to the one that hpcprof was installed with", kPython));
}

}  // namespace hpcprof
