#include "supervisor/installation.hpp"

#include <unistd.h>

#include <cerrno>
#include <initializer_list>

#include "runtime/containers.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {
namespace {

constexpr const char* kPython = "python" HPCPROF_PYTHON_VERSION;

// -I hides the folders of `pip install --user` and `--target`, so the one that holds the package is put back.
constexpr const char* kBootstrap =
    "import sys; site = sys.argv[1]; site in sys.path or sys.path.insert(0, site); "
    "from %s import main; sys.exit(main(sys.argv[2:]))";

const char* own_folder() {
  char* path = realpath("/proc/self/exe", nullptr);
  if (!path) return ".";
  *std::strrchr(path, '/') = '\0';
  return path;
}

// The folder that holds the package: for the copy of this executable inside it, then for pip's layouts.
const char* site_folder() {
  const char* here = own_folder();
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

}  // namespace

const char* native_file(const char* name) {
  const char* site = site_folder();
  const char* path = site ? format("%s/hpcprof/native/%s", site, name) : nullptr;
  if (!path || access(path, R_OK) == 0) return path;
  say(format("%s: %s", path, std::strerror(errno)));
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
