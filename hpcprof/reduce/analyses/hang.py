"""Where the ranks were last seen, and whether they hang. `hpcprof status` gives the same account."""

from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Summaries
from hpcprof.reduce.standstill.device_holds import describe_communicators
from hpcprof.reduce.standstill.diagnosis import Diagnosis
from hpcprof.reduce.standstill.endings import describe_endings
from hpcprof.reduce.standstill.position import PositionScan


def describe(results: Results, report: Report) -> None:
    describe_standstill(results.summaries, report)


def describe_standstill(summaries: Summaries, report: Report) -> None:
    positions = summaries.of(PositionScan)
    stopped = {stop["rank"] for stop in report["stopped_recordings"]}
    report["endings"] = describe_endings(positions, report["ranks"], stopped)
    report["device_communicators"] = describe_communicators(positions)
    report["hang"] = report["waiting"] = None
    if positions:
        diagnosis = Diagnosis(positions, {rank["rank"]: rank for rank in report["ranks"]}, report["launch"]["size"])
        report["hang"] = diagnosis.hang()
        report["waiting"] = None if report["hang"] else diagnosis.longest_wait()
