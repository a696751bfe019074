"""Who made the others wait, and in which calls."""

import numpy as np

from hpcprof.reduce.matching import WaitKind
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.waits import Lateness


def describe(results: Results, report: Report) -> None:
    waits = results.waits
    steady = waits.steady()
    nameable = steady.beyond_clock_error

    stragglers = []
    for rank in report["ranks"]:
        number = rank["rank"]
        rank["caused_wait_ns"] = int(waits.caused_ns[number])
        if rank["caused_wait_ns"] and nameable[number]:
            stragglers.append(
                {
                    "rank": number,
                    "host": rank["host"],
                    "caused_wait_ns": rank["caused_wait_ns"],
                    "direct_wait_ns": int(steady.wait_ns[number]),
                    "waits": int(steady.count[number]),
                    "mean_lateness_ns": int(steady.wait_ns[number] // steady.count[number]),
                }
            )
    report["stragglers"] = sorted(stragglers, key=lambda entry: (-entry["caused_wait_ns"], entry["rank"]))

    by_call = [
        _call_entry(kind, results.mailed.operations[operation], lateness)
        for (kind, operation), lateness in waits.lateness.items()
    ]
    report["waits"] = {
        "total_ns": int(steady.wait_ns.sum()),
        "cut_short_ns": waits.cut_short_ns,
        "by_call": sorted(by_call, key=lambda entry: (-entry["wait_ns"], entry["call"], entry["kind"])),
    }


def _call_entry(kind: WaitKind, call: str, lateness: Lateness) -> Report:
    nameable = np.where(lateness.beyond_clock_error, lateness.wait_ns, 0)
    latest = int(nameable.argmax())
    return {
        "call": call,
        "kind": kind.name.lower(),
        "waits": int(lateness.count.sum()),
        "wait_ns": int(lateness.wait_ns.sum()),
        "late_rank": latest if nameable[latest] else None,
        "late_rank_wait_ns": int(nameable[latest]),
    }
