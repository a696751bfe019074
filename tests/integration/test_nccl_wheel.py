"""The NCCL probe against NVIDIA's own library and header. With no GPU, every call fails on its null communicator."""

import os
import re
import sys
from pathlib import Path

import pytest
from support.programs import APPS, HPCPROF, ROOT, missing, need, run
from support.recorded import ranks_in

from hpcprof.store.schema import Role

FUNCTIONS = re.findall(r"X\((nccl\w+), k", (ROOT / "src_cpp/probes/nccl/api.hpp").read_text())
RCCL_ONLY = {"ncclAllReduceWithBias", "ncclAllToAll", "ncclAllToAllv", "ncclAlltoAllv"}


@pytest.fixture(scope="module")
def wheel():
    folder = ROOT / "build/nccl/nvidia/nccl"
    return folder if folder.exists() else missing("NCCL (pip install --no-deps --target build/nccl nvidia-nccl-cu13)")


def record(folder, wheel, calls):
    script = f"from ctypes import *\nnccl = CDLL('{wheel}/lib/libnccl.so.2')\nthousand = c_size_t(1000)\n{calls}"
    run(HPCPROF, "-o", folder, sys.executable, "-c", script)
    (rank,) = ranks_in(folder)
    assert not rank.rows("marker_api")
    return rank


def check_declarations(folder, header, *flags):
    """Returns the functions that the header lacks. Of the GPU runtime's headers, only the handles' types are needed."""
    text = header.read_text()
    for name in re.findall(r"#include <((?:cuda|hip/)\w+\.h)>", text):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("#include <stddef.h>\ntypedef struct S *cudaStream_t, *hipStream_t, *cudaEvent_t;\n")
    absent = {name for name in FUNCTIONS if not re.search(rf"ncclResult_t\s+{name}\s*\(", text)}
    switches = [f"-DIF_PRESENT_{name}(...)={'' if name in absent else '__VA_ARGS__'}" for name in FUNCTIONS]
    paths = (f"-I{folder}", f"-I{ROOT / 'src_cpp'}", f'-DHEADER="{header}"')
    run(need("c++"), "-std=c++17", "-fsyntax-only", *paths, *switches, *flags, APPS / "nccl_declarations.cpp")
    return absent


def test_declarations_agree_with_nccl(wheel, tmp_path):
    assert check_declarations(tmp_path, wheel / "include/nccl.h") == RCCL_ONLY


def test_declarations_agree_with_rccl(tmp_path):
    header = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include/rccl/rccl.h")
    if not header.exists():
        pytest.skip("rccl.h comes only with ROCm; set ROCM_PATH")
    older = "ncclFp8E4M3" in header.read_text()
    spellings = ["-DncclFp8E4M3=ncclFloat8e4m3", "-DncclFp8E5M2=ncclFloat8e5m2"] if older else []
    assert not check_declarations(tmp_path, header, *spellings) & {"ncclAllReduce", "ncclAllToAll", "ncclAllToAllv"}


def test_all_reduce_of_a_thousand_floats(wheel, tmp_path):
    rank = record(tmp_path, wheel, "assert nccl.ncclAllReduce(None, None, thousand, 7, 0, None, None) == 4")
    (row,) = rank.rows("rccl_api")
    assert (row.name, row.bytes, row.datatype, row.role) == ("ncclAllReduce", 4000, "float32", Role.NONE)
    (metadata,) = wheel.parents[1].glob("nvidia_nccl*.dist-info")
    assert rank.info.libraries == {"nccl": metadata.stem.split("-")[1]}


# The probe does not hook the names that start with "pnccl", so those calls show only as the library's NVTX ranges.
# Their sizes are then the library's own, which is what the sizes of the probe's data types are compared with.
@pytest.mark.parametrize("prefix", ["nccl", "pnccl"])
def test_hooks_and_the_librarys_own_ranges_give_the_same_rows(wheel, tmp_path, prefix):
    calls, expected = [f"nccl.{prefix}GroupStart()"], [("ncclGroupStart", 0, -1, -1)]

    def call(name, arguments, size=4000, root=-1, peer=-1):
        calls.append(f"nccl.{prefix}{name}({arguments}, None, None, None)")
        expected.append((f"nccl{name}", size, root, peer))

    for datatype, size in enumerate([1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1]):
        call("AllReduce", f"None, None, thousand, {datatype}, 2", 1000 * size)
    for suffix in ("", "Config"):
        for name in ("AllReduce", "ReduceScatter"):
            call(name + suffix, "None, None, thousand, 7, 2")
        for name in ("AllGather", "AlltoAll"):
            call(name + suffix, "None, None, thousand, 7")
        for name in ("Broadcast", "Gather", "Scatter"):
            call(name + suffix, "None, None, thousand, 7, 5", root=5)
        call("Reduce" + suffix, "None, None, thousand, 7, 2, 5", root=5)
    for name in ("Send", "Recv"):
        call(name, "None, thousand, 7, 5", peer=5)
    call("PutSignal", "None, thousand, 7, 5, None, None, 0, 0, 0", peer=5)
    call("Signal", "5, 0, 0, 0", 0, peer=5)
    for name in ("WaitSignal", "GroupEnd", "CommAbort", "CommDestroy"):
        call(name, "None", 0)

    rows = record(tmp_path, wheel, "\n".join(calls)).rows("rccl_api")
    assert [(row.name, row.bytes, row.root, row.peer) for row in rows] == expected
    assert {row.role for row in rows} == {Role.NONE}
    assert len({row.correlation for row in rows[:-2]}) == 1
