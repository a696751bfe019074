// Compiles only if the probe's declarations agree with HEADER, which is nccl.h or rccl.h.
// IF_PRESENT_<function>(code) is its argument where the header has that function, and otherwise nothing.
#include HEADER

#include <type_traits>

#include "probes/nccl/shapes.hpp"

namespace ours = hpcprof::nccl;
using ours::Comm, ours::Result;

static_assert(ours::kSuccess == ncclSuccess && ours::kInProgress == ncclInProgress);
static_assert(ours::kInvalidArgument == ncclInvalidArgument && ours::kNoColor == NCCL_SPLIT_NOCOLOR);
static_assert(sizeof(ours::UniqueId) == sizeof(ncclUniqueId) && alignof(ours::UniqueId) == alignof(ncclUniqueId));

// Enumerations are ints, and whatever the probe does not look into is void.
template <class Ours, class Theirs>
constexpr bool agrees() {
  using O = std::remove_cv_t<Ours>;
  using T = std::remove_cv_t<Theirs>;
  if constexpr (std::is_pointer_v<O> && std::is_pointer_v<T>) {
    return agrees<std::remove_pointer_t<O>, std::remove_pointer_t<T>>();
  } else if constexpr (std::is_enum_v<T>) {
    return std::is_same_v<O, int> && sizeof(T) == sizeof(int);
  } else if constexpr (std::is_same_v<T, ncclUniqueId>) {
    return std::is_same_v<O, ours::UniqueId>;
  } else {
    return std::is_same_v<O, T> || (std::is_void_v<O> && std::is_class_v<T>);
  }
}

template <class... Ours, class... Theirs>
constexpr bool agree(ours::Result (*)(Ours...), ncclResult_t (*)(Theirs...)) {
  return (agrees<Ours, Theirs>() && ...);
}

template <class... Ours, class... Theirs>
constexpr bool agree(void (*)(ours::Arguments&, Ours...), ncclResult_t (*)(Theirs...)) {
  return (agrees<std::decay_t<Ours>, Theirs>() && ...);
}

#define X(name, parameters) static_assert(agree(static_cast<ours::Result(*) parameters>(nullptr), name), #name);
HPCPROF_NCCL_CALLED(X)
#undef X

#define X(name, kind, role, shape) IF_PRESENT_##name(static_assert(agree(ours::shapes::shape, name), #name);)
HPCPROF_NCCL_FUNCTIONS(X)
#undef X

#define X(name, ...) k_##name,
enum Datatype { HPCPROF_NCCL_DATATYPES(X) kDatatypeCount };
#undef X

#define X(name, ...) static_assert(+k_##name == +name, #name);
HPCPROF_NCCL_DATATYPES(X)
static_assert(+kDatatypeCount == +ncclNumTypes);
