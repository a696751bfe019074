"""Findings about ranks and threads that wait."""

from collections import Counter
from collections.abc import Iterator

from hpcprof.reduce.findings import stragglers
from hpcprof.reduce.findings.finding import LEAST_COST_NS, finding
from hpcprof.reduce.findings.working_time import LEAST_UNNAMED_SHARE, per_rank, working_time
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, percent, rank_list, sentence, shortened

_LEAST_STALL_NS = 5 * 10**8


def find(report: Report) -> list[Report]:
    late = stragglers.find(report)
    stalls = list(_stalls(report))
    # A rank that was late mostly through its stalls does not have too much work.
    stalled = Counter[int | None]()
    for stall in stalls:
        stalled[stall["rank"]] += stall["cost_ns"]
    late = [found for found in late if 2 * stalled[found["rank"]] < found["cost_ns"]]
    return [*_hang(report), *stalls, *late, *_setup_waiting(report), *_idle_threads(report)]


def _hang(report: Report) -> Iterator[Report]:
    if hang := report["hang"]:
        yield finding("hang", f"The job hung in {hang['call']}", hang["waited_ns"], hang["account"], hang["advice"])


def _stalls(report: Report) -> Iterator[Report]:
    for stall in report["summary"]["stalls"] if report["summary"] else ():
        if not stall["unusual"] or stall["length_ns"] < _LEAST_STALL_NS:
            continue
        late, waiting = stall["late_ranks"], stall["waiting_ranks"]
        evidence = []
        if late:
            what = (
                f"ran {shortened(stall['late_in'])}" if stall["late_in"] else "neither communicated nor launched work"
            )
            evidence.append(f"{rank_list(late)} {what}")
        if waiting:
            evidence.append(f"{rank_list(waiting)} waited in {shortened(stall['waiting_in'])}")
        if not late and (others := {rank["rank"] for rank in report["ranks"]}.difference(waiting)):
            evidence.append(f"{rank_list(others)} did not")
        when = duration(stall["start_ns"])
        title = sentence(f"{rank_list(late) if late else 'the job'} stalled at {when}")[:-1]
        advice = "Look in the job's own log for output or a checkpoint at that time. The events around it are kept."
        rank = late[0] if len(late) == 1 else None
        yield finding("stall", title, stall["length_ns"], evidence, advice, rank, stall["start_ns"])


def _setup_waiting(report: Report) -> Iterator[Report]:
    for entry in report["waits"]["by_call"]:
        # Ranks reach MPI_Init as the launcher and the file system allow, which says nothing about the program.
        if entry["kind"] != "setup" or entry["call"] == "MPI_Init":
            continue
        cost = per_rank(report, entry["late_rank_wait_ns"])
        if cost >= max(LEAST_COST_NS, LEAST_UNNAMED_SHARE * working_time(report)):
            call, rank = entry["call"], entry["late_rank"]
            evidence = [f"the others waited there for it for {duration(entry['late_rank_wait_ns'])} in all"]
            advice = f"Look for work that rank {rank} does alone before that call, such as reading or writing files."
            at = next((site["at_ns"] for site in report["waits"]["by_site"] if site["call"] == call), None)
            yield finding("setup_waiting", f"Rank {rank} came late to {call}", cost, evidence, advice, rank, at)


def _idle_threads(report: Report) -> Iterator[Report]:
    def lost(regions: Report) -> int:
        return int(regions["total_ns"] * regions["wait_ns"] // max(regions["thread_ns"], 1))

    if not (openmp := report["openmp"]):
        return
    cost = lost(openmp) // openmp["ranks"]
    if cost >= max(LEAST_COST_NS, LEAST_UNNAMED_SHARE * report["recorded_ns"]):
        worst = max(openmp["regions"], key=lost)
        evidence = [
            f"most is lost in {shortened(worst['name'])}, whose {counted(worst['threads'], 'thread')} waited for "
            f"{percent(worst['wait_ns'], worst['thread_ns'])} of their time"
        ]
        advice = (
            "Check that each thread has a core of its own. Then even out the work, as with schedule(dynamic), or merge "
            "short regions. --level 2 shows which threads wait, and where."
        )
        yield finding("openmp_wait", "OpenMP threads waited at barriers", cost, evidence, advice)
