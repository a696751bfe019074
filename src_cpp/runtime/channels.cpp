#include "runtime/channels.hpp"

#include <iterator>

#include "generated/options.hpp"
#include "runtime/containers.hpp"

namespace hpcprof::channels {
namespace {

constexpr std::string_view kDefaultName = "default";

enum class Rule { kAsProgramSays, kOn, kOff };

std::atomic<const char*> option;
std::atomic<Label*> recent[64];  // by the hash of the name

Rule rule_for(std::string_view name) {
  if (name.empty()) name = kDefaultName;
  bool selects = false, selected = false;
  Rule rule = Rule::kAsProgramSays;
  for (const char* entry = option; entry && *entry;) {
    const size_t length = std::strcspn(entry, ",");
    const bool has_sign = *entry == '+' || *entry == '-';
    const bool matches = name == std::string_view(entry + has_sign, length - has_sign);
    if (!has_sign) selects = true, selected |= matches;
    if (has_sign && matches) rule = *entry == '+' ? Rule::kOn : Rule::kOff;
    entry += length + (entry[length] == ',');
  }
  return rule == Rule::kAsProgramSays && selects && !selected ? Rule::kOff : rule;
}

void set(Label& label, bool program_says_on) {
  const Rule rule = rule_for(label.name.text);
  label.off = rule == Rule::kAsProgramSays ? !program_says_on : rule == Rule::kOff;
}

}  // namespace

void configure() {
  const char* list = variable(kChannelsVariable);
  option = list ? strdup(list) : nullptr;
  apply_option(unnamed);
  for_each_label(apply_option);
}

void apply_option(Label& label) { set(label, !label.off_by_program); }

Label* named(const char* name, size_t length) {
  if (!name) return nullptr;
  const std::string_view text(name, strnlen(name, std::min(length, kMaxTextBytes)));
  if (text.empty() || text == kDefaultName) return nullptr;
  std::atomic<Label*>& place = recent[hash_text(text) % std::size(recent)];
  Label* label = place.load(std::memory_order_acquire);
  if (!label || text != label->name.text) {
    place.store(label = register_label({name, length}), std::memory_order_release);
  }
  return label;
}

void turn(Label* channel, bool on) {
  Label& label = channel ? *channel : unnamed;
  label.off_by_program = !on;
  set(label, on);
}

}  // namespace hpcprof::channels
