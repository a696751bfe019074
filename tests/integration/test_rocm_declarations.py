"""The probe's declarations against AMD's headers, which no registry has in full."""

import os
from pathlib import Path

import pytest
from support.programs import APPS, ROOT, need, run


def test_declarations_agree_with_the_headers():
    """HPCPROF_TEST_ROCM lists installations, with colons between them."""
    named = [Path(root) for root in os.environ.get("HPCPROF_TEST_ROCM", "").split(":") if root]
    usual = [Path(os.environ.get("ROCM_PATH", "/opt/rocm")), *Path("/opt").glob("rocm-*")]
    roots = named or {root.resolve() for root in usual if (root / "include/rocprofiler-sdk/rccl.h").exists()}
    if not roots:
        pytest.skip("no headers of rocprofiler-sdk under /opt/rocm, ROCM_PATH or HPCPROF_TEST_ROCM")
    for root in roots:
        flags = ["-std=c++17", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", f"-I{ROOT / 'src_cpp'}"]
        run(need("c++"), *flags, "-isystem", root / "include", APPS / "rocm_declarations.cpp")
