#include "supervisor/arguments.hpp"

#include <regex.h>

#include "generated/options.hpp"
#include "supervisor/installation.hpp"
#include "supervisor/util.hpp"

namespace hpcprof {
namespace {

bool is_help(const char* word) { return equal(word, "-h") || equal(word, "--help"); }

bool is_for_python(const char* word) {
  if (!word || is_help(word) || equal(word, "--version")) return true;
  for (const char* command : kCommands) {
    if (equal(word, command)) return true;
  }
  return false;
}

[[noreturn]] void hand_to_python(char** arguments) {
  exec_python("hpcprof.cli.main", arguments);
  std::exit(kInternalError);
}

void check(const OptionSpec& option, const char* source, const char* value) {
  regex_t pattern;
  if (regcomp(&pattern, format("^(%s)$", option.pattern), REG_EXTENDED | REG_NOSUB) != 0) return;
  if (regexec(&pattern, value, 0, nullptr, 0) != 0) {
    fail(kUsageError, format("%s needs %s, not '%s'", source, option.expected, value));
  }
  regfree(&pattern);
}

// Takes "--flag VALUE", "--flag=VALUE", "-f VALUE" and "-fVALUE". Returns the words after it.
char** take_option(char** words) {
  const char* word = *words++;
  for (const OptionSpec& option : kOptions) {
    const size_t length = std::strlen(option.flag);
    const char* value;
    if (option.is_switch && equal(word, option.flag)) {
      value = "1";
    } else if (equal(word, option.flag) || equal(word, option.short_flag)) {
      if (!(value = *words++)) fail(kUsageError, format("%s needs %s", word, option.expected));
    } else if (std::strncmp(word, option.flag, length) == 0 && word[length] == '=') {
      value = word + length + 1;
    } else if (*option.short_flag && std::strncmp(word, option.short_flag, 2) == 0) {
      value = word + 2;
    } else {
      continue;
    }
    check(option, option.flag, value);
    setenv(option.variable, value, 1);
    return words;
  }
  fail(kUsageError, format("unknown option %s: see `hpcprof run --help`", word));
}

}  // namespace

char** parse_arguments(char** argv) {
  char** words = argv + 1;
  if (is_for_python(*words)) hand_to_python(words);
  if (equal(*words, "run")) ++words;
  while (*words && **words == '-' && !equal(*words, "--")) {
    char* help[] = {format("run"), *words, nullptr};
    if (is_help(*words)) hand_to_python(help);
    words = take_option(words);
  }
  if (*words && equal(*words, "--")) ++words;
  if (!*words) fail(kUsageError, "no program to record: hpcprof [run] [options] [--] APP [ARGS...]");
  for (const OptionSpec& option : kOptions) {
    if (const char* value = variable(option.variable)) check(option, option.variable, value);
  }
  if (variable(kInstancesVariable) && !variable(kRegionVariable)) fail(kUsageError, "--instances needs --region");
  return words;
}

}  // namespace hpcprof
