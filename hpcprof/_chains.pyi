"""The matrices are of int64, with rows as in src_cpp/chains/chains.hpp."""

from hpcprof.store.codec import Array

def replay(steps: Array, ranks: Array) -> None:
    """Updates the gains in `ranks`."""

def weigh(relays: Array, shares: Array, positions: int, ranks: int, /) -> Array: ...
