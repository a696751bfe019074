// Fortran calls are recorded where the bindings call the C library, so MPI_IN_PLACE, array sections and handles are
// the bindings' business. Only the call site would be lost there: these hooks keep it, and look at no argument.
#include <iterator>

#include "generated/mpi_functions.hpp"
#include "probes/mpi/abi.hpp"
#include "probes/mpi/probe.hpp"
#include "runtime/hooks.hpp"

namespace hpcprof::mpi {

__thread const void* fortran_site;

namespace {

#define X(symbol) k_##symbol,
enum Index { HPCPROF_MPI_FORTRAN_ENTRIES(X) kEntryCount };
#undef X

extern Hook hooks[kEntryCount];

// Enough for the C arguments, the error code and the hidden lengths of strings. Those that the caller did not pass
// are harmless reads of its stack.
static_assert(kMaxArguments + 3 <= 16);
#define PARAMETERS                                                                                                \
  Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m, Word n, \
      Word o, Word p
using Entry = void(PARAMETERS);

template <int kIndex>
void wrapper(PARAMETERS) {
  fortran_site = __builtin_return_address(0);
  hooks[kIndex].next_as<Entry>()(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
  fortran_site = nullptr;
}

#define X(symbol) {#symbol, reinterpret_cast<void*>(wrapper<k_##symbol>)},
Hook hooks[] HPCPROF_HOOK_TABLE = {HPCPROF_MPI_FORTRAN_ENTRIES(X)};
#undef X

}  // namespace

void install_fortran_entries() { add_hooks(hooks, std::size(hooks)); }

}  // namespace hpcprof::mpi
