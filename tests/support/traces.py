"""Traces from real GPUs, which are not part of the project."""

import os
from pathlib import Path

import pytest

import hpcprof
from hpcprof.importers.pipeline import import_traces
from support.programs import ROOT

TRACES = Path(os.environ.get("HPCPROF_TEST_TRACES", ROOT.parent / "shared/traces"))


def trace(name):
    if not (TRACES / name).exists():
        pytest.skip(f"the recorded traces are not in {TRACES}; HPCPROF_TEST_TRACES names another folder")
    return TRACES / name


def imported(folder, *paths):
    """The run, and what the import said of it."""
    outcome = import_traces(paths, folder, jobs=1)
    return hpcprof.open(folder), outcome
