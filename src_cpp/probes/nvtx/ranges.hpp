// Marks and ranges. A null `domain` is the default one.
#pragma once

#include "probes/nvtx/labels.hpp"

namespace hpcprof::nvtx {

void mark(Label* domain, Message message);

// Both return the range's level on this thread and in this domain, from 0; or a negative number for an error.
int push(Label* domain, Message message);
int pop(Label* domain);

// A range that may end on another thread. Its id is never 0.
uint64_t start(Label* domain, Message message);
void end(uint64_t id);

}  // namespace hpcprof::nvtx
