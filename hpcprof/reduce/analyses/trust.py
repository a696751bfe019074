"""How far the data can be trusted: what was lost, how the clocks were aligned, and what could not be matched."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from hpcprof.clock.events.placing import CONTRADICTION, MISMATCH, TOO_LITTLE, UNCERTAIN
from hpcprof.record.launchers import ranks_on_node
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.wording import counted, duration, rank_list, sentence

_UNMATCHED = {
    "no_receive": "sends with no receive",
    "no_send": "receives with no send",
    "peer_not_recorded": "with a peer that was not recorded",
    "peer_outside_job": "with a peer outside the job",
    "sizes_differ": "whose sizes differ",
    "no_sequence_number": "with no sequence number",
    "duplicate_sequence_number": "with a repeated sequence number",
    "unknown_communicator": "on an unknown communicator",
}
_WHY_NOT_EVENTS = {
    TOO_LITTLE: "Too few operations match across ranks to align the clocks by them.",
    UNCERTAIN: "No clock was moved for them: nothing shows that the ranks' operations are matched rightly.",
    MISMATCH: "No clock was moved: the ranks disagree about their collectives, so do not trust the waits.",
    CONTRADICTION: "No clock was moved: the matched operations contradict each other, so do not trust the waits.",
}
_MOST_FILES_NAMED = 3
_LAUNCH_COMMANDS = ("srun", "mpirun", "mpiexec", "aprun", "jsrun")
_MPI_LAUNCHERS = ("openmpi", "hydra", "pals", "flux", "slurm", "pmix")


def describe(results: Results, report: Report) -> None:
    report["recording"] = {
        key: sum(rank[key] for rank in report["ranks"])
        for key in ("events", "dropped", "stalled_ns", "unmatched_pops", "recorder_cpu_ns")
    }
    report["clocks"] = _clocks(results)
    matching = results.matching
    unmatched = matching.unmatched + results.mailed.unmatched
    report["matching"] = {
        "messages": matching.messages,
        "unmatched_endpoints": {reason: unmatched[reason] for reason in _UNMATCHED if unmatched[reason]},
        "collectives": matching.collectives["matched"],
        "incomplete_collectives": matching.collectives["incomplete"],
        "inconsistent_collectives": matching.collectives["inconsistent"],
        "unidentified_collective_calls": unmatched["unidentified_collective"]
        + unmatched["unidentified_device_operation"],
        "device_operations_without_kernel": unmatched["without_kernel"],
        "causality_violations": matching.causality_violations,
        "violations_within_clock_error": matching.violations_within_error,
    }
    report["warnings"] = [
        *_about_files(report),
        *_about_other_nodes(results, report),
        *_about_unseen_mpi(results, report),
        *_about_pauses(report),
        *_about_loss(report),
        *_from_ranks(results),
        *_about_clocks(report),
        *_about_matching(report),
        *_about_late_starts(results, report),
    ]


def _clocks(results: Results) -> list[Report]:
    entries: dict[str, Report] = {}
    for file in results.job.launch.files:
        clock = results.job.clocks[file.info.clock]
        entry: Report = {
            "host": file.info.host,
            "method": clock.method,
            "error_ns": clock.error_ns,
            "drift_ppm": None if clock.drift_ppm is None else round(clock.drift_ppm, 3),
            "samples": clock.sample_count,
            "why_not_events": clock.why_not_events,
            "ranks": [],
        }
        entries.setdefault(file.info.clock, entry)["ranks"].append(file.info.rank)
    return list(entries.values())


def _about_files(report: Report) -> Iterator[str]:
    launch, unreadable = report["launch"], report["unreadable_files"]
    if launch["older"]:
        yield f"The folder holds {len(launch['older']) + 1} launches. This is the newest, {launch['key']}."
    for file in unreadable[:_MOST_FILES_NAMED]:
        yield sentence(f"Left out {file['path']}: {file['reason']}")
    if len(unreadable) > _MOST_FILES_NAMED:
        yield f"Left out {counted(len(unreadable) - _MOST_FILES_NAMED, 'more unreadable file')}, named in report.json."
    if absent := set(report["missing_ranks"]).difference(report["unselected_ranks"]):
        yield f"No data from {rank_list(absent)}. Time spent waiting for them counts as transfer."
    if unselected := report["unselected_ranks"]:
        yield f"--ranks left out {rank_list(unselected)}. Time spent waiting for them counts as transfer."


def _about_other_nodes(results: Results, report: Report) -> Iterator[str]:
    ranks = [file.info for file in results.job.launch.files]
    first = ranks[0]
    one_whole_node = ranks_on_node(first.launcher, first.environment) == len(ranks)
    absent = report["missing_ranks"] != report["unselected_ranks"] and not report["unreadable_files"]
    program = PurePath(first.command[0]).name if first.command else ""
    if absent and one_whole_node and all(rank.host == first.host for rank in ranks):
        yield (
            f"Only the ranks on {first.host} are here. In front of a launcher, hpcprof sees one node: start it on "
            "each, as in `mpirun hpcprof ./app` or `srun hpcprof torchrun ...`, with a folder that all nodes share."
        )
    elif program.partition(".")[0] in _LAUNCH_COMMANDS:
        yield (
            f"This is {program} itself, and none of its ranks. In front of a launcher, hpcprof sees only those on its "
            f"own node that make a call: run `{program} hpcprof ./app`."
        )


def _about_unseen_mpi(results: Results, report: Report) -> Iterator[str]:
    """Where there is no event at all, the verdict gives the causes."""
    unseen = [
        info.rank
        for info in (file.info for file in results.job.launch.files)
        if info.launcher in _MPI_LAUNCHERS
        and not (info.mpi_size or "mpi" in info.libraries or any("MPI" in text for text in info.warnings))
        and "rccl_api" not in results.job.row_counts[info.rank]
    ]
    if unseen and results.job.launch.size > 1 and report["recording"]["events"]:
        yield (
            f"No MPI call was seen on {rank_list(unseen)}. If the program made any, its MPI library may be linked "
            "statically, which cannot be recorded: link it dynamically."
        )


def _about_pauses(report: Report) -> Iterator[str]:
    if summary := report["summary"]:
        cause = next((rank["summarised_by"] for rank in report["ranks"] if rank["summarised_by"]), "--summary")
        yield (
            f"From {duration(summary['since_ns'])} on, {cause} kept {counted(summary['events'], 'event')} of "
            f"{rank_list(summary['ranks'])} as a summary. Totals by name count them; waits, regions, device time and "
            "memory come from the other events only, and some of those lack their partners."
        )
    if paused := [rank for rank in report["ranks"] if rank["paused_ns"]]:
        causes = ", ".join(sorted({cause for rank in paused for cause in rank["paused_by"]}))
        mean = sum(rank["paused_ns"] for rank in paused) // len(paused)
        yield (
            f"Recording was paused for {duration(mean)} per rank on {rank_list(rank['rank'] for rank in paused)}, by "
            f"{causes}. An operation that some of its ranks met during a pause is unmatched or lacks members."
        )


def _about_loss(report: Report) -> Iterator[str]:
    recording = report["recording"]
    if recording["dropped"]:
        ranks = rank_list(rank["rank"] for rank in report["ranks"] if rank["dropped"])
        yield f"{counted(recording['dropped'], 'event')} dropped on {ranks}: counts, times and waits are too low."
    if recording["stalled_ns"]:
        ranks = rank_list(rank["rank"] for rank in report["ranks"] if rank["stalled_ns"])
        yield f"The recorder held the application up for {duration(recording['stalled_ns'])} in all, on {ranks}."
    if recording["unmatched_pops"]:
        ranks = rank_list(rank["rank"] for rank in report["ranks"] if rank["unmatched_pops"])
        yield f"Ignored {counted(recording['unmatched_pops'], 'pop')} of a region where none was open, on {ranks}."


def _from_ranks(results: Results) -> Iterator[str]:
    ranks_by_text = defaultdict(list)
    alone = []
    for file in results.job.launch.files:
        for text in dict.fromkeys(file.info.warnings):
            ranks_by_text[text].append(file.info.rank)
        on_devices = "rccl_api" in results.job.row_counts[file.info.rank]
        if file.info.mpi_size == 1 and results.job.launch.size > 1 and not on_devices:
            alone.append(file.info.rank)
    if alone:
        yield (
            f"MPI_COMM_WORLD had one member on {rank_list(alone)}, so nothing is matched across ranks. This happens "
            "when the launcher does not suit the MPI library; under srun, see --mpi."
        )
    for text, ranks in ranks_by_text.items():
        yield sentence(f"{rank_list(ranks)}: {text}")


def _about_clocks(report: Report) -> Iterator[str]:
    unplaced = defaultdict(list)
    for clock in report["clocks"]:
        if clock["method"] in ("wall", "none"):
            unplaced[clock["method"], clock["why_not_events"]].append(clock)
    for (method, why), clocks in unplaced.items():
        ranks = rank_list(rank for clock in clocks for rank in clock["ranks"])
        if method == "none":
            text = f"Nothing places {ranks} in time against the others, so no wait between their clocks is counted."
        else:
            error = duration(max(clock["error_ns"] for clock in clocks))
            text = (
                f"Only the wall clock places {ranks} in time. If the wall clocks were synchronised, waits between "
                f"clocks may be wrong by {error} each."
            )
        yield f"{text} {_WHY_NOT_EVENTS[why]}" if why else text
    if violations := report["matching"]["causality_violations"]:
        yield (
            f"{counted(violations, 'operation')} ended before the peer arrived, by more than the clock error. "
            "No wait is counted for them."
        )


def _about_matching(report: Report) -> Iterator[str]:
    matching = report["matching"]
    if unmatched := matching["unmatched_endpoints"]:
        reasons = "; ".join(f"{count:,} {_UNMATCHED[reason]}" for reason, count in unmatched.items())
        yield f"Sends and receives left unmatched: {reasons}."
    if count := matching["incomplete_collectives"]:
        yield f"{counted(count, 'collective')} lacked some members. The waits found there are a lower bound."
    if count := matching["inconsistent_collectives"]:
        yield f"The members of {counted(count, 'collective')} disagree about the call. No wait is counted there."
    if count := matching["unidentified_collective_calls"]:
        yield f"{counted(count, 'collective call')} had no known communicator or sequence number."
    if count := matching["device_operations_without_kernel"]:
        yield (
            f"{counted(count, 'RCCL or NCCL call')} could not be tied to a kernel, and so not matched: captured in a "
            "graph, grouped with another communicator's, or with no kernel recorded."
        )
    # Where two ranks last met long ago, a little is always cut short; it matters only if it could move the verdict.
    if (cut := report["waits"]["cut_short_ns"]) * 100 > report["waits"]["total_ns"]:
        yield f"To bound memory, {duration(cut)} of waiting was traced only part of the way back to its origin."


def _about_late_starts(results: Results, report: Report) -> Iterator[str]:
    """Ranks number their operations from their first Collector on, and cannot ask each other where that was."""
    late = [file.info.rank for file in results.job.launch.files if file.info.mpi_joined_late]
    matching = report["matching"]
    lone = any(reason in matching["unmatched_endpoints"] for reason in ("no_receive", "no_send", "sizes_differ"))
    lacking = matching["incomplete_collectives"] and not report["missing_ranks"]
    if late and (lone or lacking or matching["inconsistent_collectives"] or matching["causality_violations"]):
        yield (
            f"Do not trust the waits: {rank_list(late)} started a Collector after MPI_Init, and the ranks' calls do "
            "not line up. Start and stop it at the same point of the program on every rank."
        )
