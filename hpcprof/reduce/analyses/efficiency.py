"""The POP efficiencies of the whole run."""

from hpcprof.reduce.analyses.lost_events import lacks_events
from hpcprof.reduce.pop import efficiencies
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.spread import Spread


def describe(results: Results, report: Report) -> None:
    report["efficiency"] = None
    for rank in report["ranks"]:
        uses_mpi = "mpi_api" in results.job.row_counts[rank["rank"]]
        measurable = (uses_mpi or _computes_on_gpu(rank)) and not lacks_events(results, rank)
        rank["useful_ns"] = _useful(rank) if measurable else None
    known = [rank for rank in report["ranks"] if rank["useful_ns"] is not None]
    if not any(rank["useful_ns"] for rank in known):
        return
    useful = Spread.over((rank["rank"], rank["useful_ns"]) for rank in known)
    elapsed = report["elapsed_ns"]
    if any(map(_without_events, known)):
        elapsed = max(rank["elapsed_ns"] - _without_events(rank) for rank in known)
    on_gpus = sum(map(_computes_on_gpu, known))
    report["efficiency"] = {
        "useful": "host" if not on_gpus else "gpu" if on_gpus == len(known) else "mixed",
        **efficiencies(useful.ranks, useful.total, *useful.highest[0], elapsed),
    }


def _computes_on_gpu(rank: Report) -> bool:
    return bool(rank["gpu"] and rank["gpu"]["compute_ns"])


def _without_events(rank: Report) -> int:
    return int(rank["time"]["paused_ns"] + rank["time"]["summarised_ns"])


def _useful(rank: Report) -> int:
    if _computes_on_gpu(rank):
        return int(rank["gpu"]["compute_ns"])
    in_mpi = sum(time for part, time in rank["time"].items() if part.startswith("mpi_"))
    return int(rank["elapsed_ns"] - _without_events(rank) - in_mpi)
