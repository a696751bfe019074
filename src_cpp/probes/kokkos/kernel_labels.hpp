// Kokkos names a kernel that has no label after its functor's type and its tag's, which most releases leave mangled.
#pragma once

#include "runtime/labels.hpp"

namespace hpcprof::kokkos {

// Borrows the one of the C++ library that the object at `kokkos` uses.
void find_demangler(const void* kokkos);

Label* kernel_label(const char* name);

}  // namespace hpcprof::kokkos
