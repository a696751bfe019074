// The command line.
#pragma once

namespace hpcprof {

// Returns APP and its arguments, with each option checked and put in its variable. Any other command, and a request
// for help, goes to Python and does not return; nor does a bad option.
char** parse_arguments(char** argv);

}  // namespace hpcprof
