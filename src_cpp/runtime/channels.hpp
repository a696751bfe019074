// Which channels of regions are recorded: --channels, and the program's own switches. Null is the default channel.
#pragma once

#include "runtime/labels.hpp"

namespace hpcprof::channels {

inline Label unnamed{{""}, false};

inline bool is_on(const Label* channel) { return !(channel ? channel : &unnamed)->off.load(std::memory_order_relaxed); }

// From the environment, for the labels that exist and those to come.
void configure();

// For a new label, since any may come to be used as a channel.
void apply_option(Label& label);

// As register_label, but with no lock for a name that is in frequent use. The empty name and "default" give null.
Label* named(const char* name, size_t length);

// At the program's request, which --channels may overrule.
void turn(Label* channel, bool on);

}  // namespace hpcprof::channels
