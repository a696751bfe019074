// Records where each executable and library is loaded, so that call sites can be named after the run.
#pragma once

namespace hpcprof {

class Thread;

void describe_new_modules(Thread& thread);

// For the child of a fork, which is another process in the data.
void forget_modules();

}  // namespace hpcprof
