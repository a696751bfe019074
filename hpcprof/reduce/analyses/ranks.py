"""The launch, and each rank's place, lifetime and end."""

from pathlib import Path

import numpy as np

from hpcprof import __version__
from hpcprof.rank_lists import parse_ranks
from hpcprof.reduce.job import Job, common_time
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import SUMMARY_CAUSES, Scan, Summaries
from hpcprof.store.schema import CATEGORIES


class RankScan(Scan[int, Report]):
    def summary(self) -> dict[int, Report]:
        rank, reader = self.rank, self.rank.reader
        info, status = reader.info, reader.status
        calls = sorted(status.open_calls, key=lambda call: (call.start_ns, call.name))
        paused_from, paused_until = rank.true_pauses
        causes = set(reader.names[np.unique(reader.read("pauses", ["name"])["name"])])
        entry = {
            "rank": rank.number,
            "host": info.host,
            "end_state": rank.end_state,
            "exit_code": info.exit_code,
            "start_ns": rank.start_ns,
            "end_ns": rank.end_ns,
            "elapsed_ns": rank.end_ns - rank.start_ns,
            "events": sum(reader.row_count(category) for category in CATEGORIES),
            "paused_ns": int((paused_until - paused_from).sum()),
            "paused_by": sorted(causes.difference(SUMMARY_CAUSES)),
            "summarised_by": min(causes.intersection(SUMMARY_CAUSES), default=None),
            "dropped": status.dropped,
            "stalled_ns": status.stalled_ns,
            "unmatched_pops": status.unmatched_pops,
            "recorder_cpu_ns": status.recorder_cpu_ns,
            "clock_error_ns": rank.clock.error_ns,
            "cpus": info.cpus,
            "open_calls": [
                {"category": call.category, "name": call.name, "start_ns": common_time(rank.clock, call.start_ns)}
                for call in calls
            ],
        }
        return {rank.number: entry}


def describe(results: Results, report: Report) -> None:
    describe_ranks(results.job, results.summaries, report)


def describe_ranks(job: Job, summaries: Summaries, report: Report) -> None:
    entries = summaries.of(RankScan)
    ranks = [entries[rank] for rank in sorted(entries)]
    first = job.launch.files[0].info
    unreadable = sorted([*job.launch.unreadable, *summaries.failed.values()], key=lambda error: error.path)
    report["hpcprof_version"] = __version__
    report["launch"] = {
        "key": job.launch.key,
        "launcher": first.launcher,
        "command": first.command,
        "size": job.launch.size,
        "hosts": len({rank["host"] for rank in ranks}) if all(rank["host"] for rank in ranks) else None,
        "older": job.launch.older,
        "selected_ranks": first.selected_ranks or None,
        "level": first.level or None,
        "trace": sorted(set(first.trace_option.split(","))) if first.trace_option else None,
    }
    report["elapsed_ns"] = max(rank["end_ns"] for rank in ranks) - min(rank["start_ns"] for rank in ranks)
    # The time that shares and costs refer to.
    paused = any(rank["paused_ns"] for rank in ranks)
    recorded = max(rank["elapsed_ns"] - rank["paused_ns"] for rank in ranks)
    report["recorded_ns"] = recorded if paused else report["elapsed_ns"]
    report["ranks"] = ranks
    report["missing_ranks"] = [rank for rank in range(job.launch.size) if rank not in entries]
    spans = parse_ranks(first.selected_ranks) if first.selected_ranks else [range(job.launch.size)]
    report["unselected_ranks"] = [rank for rank in report["missing_ranks"] if not any(rank in span for span in spans)]
    report["unreadable_files"] = [
        {"path": str(Path(error.path).relative_to(job.directory)), "reason": error.reason} for error in unreadable
    ]
