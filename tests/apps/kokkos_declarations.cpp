// Compiles only if the probe's declarations agree with Kokkos's header.
#include <impl/Kokkos_Profiling_C_Interface.h>

#include <type_traits>

#include "probes/kokkos/api.hpp"

static_assert(sizeof(hpcprof::kokkos::Space) == sizeof(Kokkos_Profiling_SpaceHandle));
static_assert(offsetof(Kokkos_Tools_ToolSettings, requires_global_fencing) == 0);
static_assert(hpcprof::kokkos::kFirstWithSettings <= KOKKOSP_INTERFACE_VERSION);

using Space = Kokkos_Profiling_SpaceHandle;
using Settings = Kokkos_Tools_ToolSettings;

template <class Ours, class Theirs>
constexpr bool kAgree = std::is_same_v<Ours, Theirs>;
template <>
constexpr bool kAgree<void (*)(int, uint64_t, uint32_t, void*),
                      void (*)(int, uint64_t, uint32_t, Kokkos_Profiling_KokkosPDeviceInfo*)> = true;

#define X(name, member, ...) static_assert(kAgree<void (*)(__VA_ARGS__), decltype(Kokkos_Profiling_EventSet::member)>);
HPCPROF_KOKKOS_CALLBACKS(X)
