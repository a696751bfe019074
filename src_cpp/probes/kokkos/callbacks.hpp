// What Kokkos calls.
#pragma once

#include <string_view>

namespace hpcprof::kokkos {

// Whether any category that Kokkos fills or names is recorded.
bool is_wanted();

// The probe's kokkosp_<name>, which from now on calls `theirs` too unless that is null. Null if the probe has none.
void* callback_before(void* theirs, std::string_view name);

}  // namespace hpcprof::kokkos
