// GCC's runtime has no OMPT. The report says so for a program that starts a team in it, not for one that only links it.
#pragma once

namespace hpcprof::openmp {

void watch_gomp();

}  // namespace hpcprof::openmp
