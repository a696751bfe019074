"""Faults whose cost the run does not show. They are listed apart from the findings, each kind once at most."""

from hpcprof.reduce.notes import devices, placement
from hpcprof.reduce.results import Report, Results


def describe(results: Results, report: Report) -> None:
    read = {rank["rank"] for rank in report["ranks"]}
    recorded = [file.info for file in results.job.launch.files if file.info.rank in read and not file.info.imported]
    report["notes"] = [*placement.find(report, recorded), *devices.find(report)]
