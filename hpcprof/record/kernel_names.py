"""The name that a user knows a kernel by, from the one that its compiler gave it."""

import re

from hpcprof._collector import demangle

# Compilers name the kernel of an OpenMP or OpenACC region after its routine and line, each in its own way.
_OFFLOADED = tuple(
    re.compile(pattern)
    for pattern in (
        r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(?P<routine>.+?)_l(?P<line>\d+)(_\w+)?",  # LLVM, and AMD's and Cray's C
        r"nvkernel_(?P<routine>.+)_F\d+L(?P<line>\d+)_\d+_?",  # NVIDIA's OpenMP
        r"(?P<routine>.+?)_?\$ck_L(?P<line>\d+)_\d+[\w$]*",  # Cray's Fortran
        r"(?P<routine>.+)_(?P<line>\d+)_gpu(?P<reduction>__red)?",  # NVIDIA's OpenACC
    )
)
_FLANG = re.compile(r"_Q(?:M(?P<module>[a-z0-9_]+))?(?:F[a-z0-9_]*)*[PQ](?P<name>[a-z0-9_]+)")


def of_symbol(symbol: bytes) -> str | bytes:
    return readable(symbol.decode()) if symbol.isascii() else symbol


def readable(symbol: str) -> str:
    symbol = symbol.removesuffix(".kd")  # AMD's kernel descriptor
    for pattern in _OFFLOADED:
        found = pattern.fullmatch(symbol)
        # A C++ kernel may happen to end like an OpenACC one; then the whole of it demangles.
        if found and not demangle(symbol):
            reduction = " (reduction)" if found.groupdict().get("reduction") else ""
            return f"{_routine(found['routine'])}, line {found['line']}{reduction}"
    return _routine(symbol)


def _routine(symbol: str) -> str:
    if found := _FLANG.fullmatch(symbol):
        return "::".join(part for part in found.groups() if part)
    return demangle(symbol) or _outline(symbol) or symbol


def _outline(symbol: str) -> str:
    """For what the C++ library refuses, such as any name of over 1,024 characters: its scopes, then the symbol."""
    rest = re.sub(r"^_ZN?", "", symbol)
    scopes = []
    while rest != symbol and (length := re.match(r"[1-9]\d{0,3}", rest)):
        end = length.end() + int(length[0])
        scopes.append(rest[length.end() : end])
        rest = rest[end:] if symbol.startswith("_ZN") else ""
    return f"{'::'.join(scopes)} [{symbol}]" if scopes else ""
