"""The time against which a loss through waiting is judged."""

from hpcprof.reduce.findings.finding import LEAST_COST_NS, LEAST_SHARE
from hpcprof.reduce.results import Report

LEAST_UNNAMED_SHARE = 0.15  # of it, for a loss that has no one rank as its cause


def least_unnamed_cost(report: Report) -> float:
    """How long MPI takes to start varies widely, and must not hide a loss in the work."""
    whole = working_time(report)
    setup = 0 if waits_on_devices(report) else max(rank["time"]["mpi_setup_ns"] for rank in report["ranks"])
    return float(max(LEAST_COST_NS, LEAST_SHARE * whole, LEAST_UNNAMED_SHARE * (whole - setup)))


def per_rank(report: Report, wait_ns: int) -> int:
    """`wait_ns` for each rank that could have waited."""
    return wait_ns // max(1, sum(map(_communicates, report["ranks"])) - 1)


def waits_on_devices(report: Report) -> bool:
    return bool(sum(rank["gpu_comm_wait_ns"] - rank["time"]["mpi_wait_ns"] for rank in report["ranks"]) > 0)


def working_time(report: Report) -> int:
    """Where the waiting is on devices, the time before and after their work, such as loading a model, says nothing."""
    if waits_on_devices(report):
        return int(max(rank["gpu"]["span_ns"] for rank in report["ranks"] if rank["gpu"]))
    return int(report["recorded_ns"])


def _communicates(rank: Report) -> bool:
    return any(time for part, time in rank["time"].items() if "mpi" in part) or bool(
        rank["gpu"] and rank["gpu"]["comm_ns"]
    )
