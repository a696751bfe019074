#include "probes/container/runtimes.hpp"

#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <string_view>

namespace hpcprof::container {
namespace {

using Words = char* const*;
using Names = std::initializer_list<const char*>;

bool is_one_of(const char* word, Names names) {
  for (const char* name : names) {
    if (std::strcmp(word, name) == 0) return true;
  }
  return false;
}

bool has_one_of(Words words, Names names) {
  for (; *words; ++words) {
    if (is_one_of(*words, names)) return true;
  }
  return false;
}

const char* base_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash ? slash + 1 : path;
}

bool is_under(const char* path, const char* folder) {
  size_t length = std::strlen(folder);
  while (length && folder[length - 1] == '/') --length;
  return std::strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

// Whether the last of bubblewrap's mounts over `path` is the host's own folder.
bool bwrap_keeps(const char* path, Words words) {
  bool kept = false;
  for (; *words && words[1] && !is_one_of(*words, {"--"}); ++words) {
    if (is_one_of(*words, {"--bind", "--ro-bind", "--dev-bind", "--bind-try", "--ro-bind-try", "--dev-bind-try"})) {
      if (words[2] && is_under(path, words[2])) kept = is_under(words[1], words[2]) && is_under(words[2], words[1]);
    } else if (is_one_of(*words, {"--tmpfs", "--dev", "--overlay", "--tmp-overlay", "--ro-overlay"})) {
      if (is_under(path, words[1]) || is_one_of(*words, {"--overlay"})) kept = false;
    }
  }
  return kept;
}

// A sandbox that has the host's libraries, our files, our variables and the recorder's socket is no obstacle.
bool bwrap_leaves_us_out(Words words, const char* library) {
  const bool own_network = has_one_of(words, {"--unshare-net", "--unshare-all"}) && !has_one_of(words, {"--share-net"});
  return own_network || has_one_of(words, {"--clearenv", "--args"}) || !bwrap_keeps("/usr/lib", words) ||
         !bwrap_keeps(library, words);
}

// With pyxis, with Slurm's own support, or with an environment definition file.
bool srun_names_image(Words words, const char*) {
  for (; *words; ++words) {
    const std::string_view flag(*words, std::strcspn(*words, "="));
    for (const char* known : {"--container-image", "--container-name", "--container", "--environment"}) {
      if (flag == known) return true;
    }
  }
  return false;
}

struct Runtime {
  const char* name;
  const char* before;  // the words between its name and the bundle's folder
  const char* after;   // and from there to hpcprof's command
  const char* output;
  bool has_verbs = true;
  bool (*leaves_us_out)(Words, const char* library) = nullptr;  // null: always
};

constexpr Runtime kRuntimes[] = {
    {"apptainer", "exec --bind ", ":/hpcprof IMAGE", "DIR"},
    {"singularity", "exec --bind ", ":/hpcprof IMAGE", "DIR"},
    {"docker", "run -v ", ":/hpcprof:ro -v DIR:/out IMAGE", "/out"},
    {"nerdctl", "run -v ", ":/hpcprof:ro -v DIR:/out IMAGE", "/out"},
    {"podman", "run -v ", ":/hpcprof:ro -v DIR:/out IMAGE", "/out"},
    {"podman-hpc", "run -v ", ":/hpcprof:ro -v DIR:/out IMAGE", "/out"},
    {"enroot", "start --mount ", ":/hpcprof --mount DIR:/out NAME", "/out"},
    {"sarus", "run --mount=type=bind,source=", ",destination=/hpcprof IMAGE", "DIR"},
    {"shifter", "--volume=", ":/hpcprof", "DIR", false},
    {"ch-run", "--write-fake --bind ", ":/hpcprof --bind DIR:/out IMAGE --", "/out", false},
    {"bwrap", "OPTIONS --proc /proc --ro-bind ", " /hpcprof --bind DIR /out", "/out", false, bwrap_leaves_us_out},
    {"srun", "--container-image=IMAGE --container-mounts=", ":/hpcprof,DIR:/out", "/out", false, srun_names_image},
};

// How much of the library's path is the bundle's. 0 if it is in no bundle.
int bundle_length(const char* library) {
  const size_t length = std::string_view(library).rfind("/lib/python");
  if (length == std::string_view::npos) return 0;
  char manifest[PATH_MAX];
  std::snprintf(manifest, sizeof manifest, "%.*s/bundle.txt", static_cast<int>(length), library);
  return access(manifest, F_OK) == 0 ? static_cast<int>(length) : 0;
}

char* advise(const Runtime& runtime, const char* library) {
  const int length = bundle_length(library);
  const char* quote = length && std::strchr(library, ' ') ? "'" : "";
  char* text;
  const int written =
      asprintf(&text,
               "The program in %s's container runs unrecorded, because hpcprof is outside it. Put it inside%s: "
               "`%s %s%s%.*s%s%s /hpcprof/bin/hpcprof -o %s APP`",
               runtime.name, length ? "" : ", with the BUNDLE that `make bundle` builds", runtime.name, runtime.before,
               quote, length ? length : INT_MAX, length ? library : "BUNDLE", quote, runtime.after, runtime.output);
  return written < 0 ? nullptr : text;
}

bool starts_hpcprof(Words words) {
  for (; *words; ++words) {
    if (std::strstr(*words, "bin/hpcprof")) return true;
  }
  return false;
}

}  // namespace

Entry examine(const char* program, Words arguments, const char* library) {
  const char* name = base_name(program);
  for (const Runtime& runtime : kRuntimes) {
    if (std::strcmp(name, runtime.name) != 0) continue;
    if (runtime.leaves_us_out && !runtime.leaves_us_out(arguments, library)) break;
    const bool runs = !runtime.has_verbs || has_one_of(arguments, {"exec", "run", "shell", "start"});
    return {true, runs && !starts_hpcprof(arguments) ? advise(runtime, library) : nullptr};
  }
  return {};
}

}  // namespace hpcprof::container
