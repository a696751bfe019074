"""Findings about ranks and threads that wait."""

from collections import Counter
from collections.abc import Iterator
from statistics import median_low

from hpcprof.reduce import names
from hpcprof.reduce.findings.finding import LEAST_COST_NS, LEAST_SHARE, finding
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, percent, rank_list, sentence, shortened

_LEAST_UNNAMED_SHARE = 0.15
_TIMES_THE_TYPICAL_RANK = 3
_LEAST_HOST_SHARE = 0.8  # of the caused wait
_LEAST_EXPLAINED = 0.25  # of a straggler's cost, for a kernel, copy or marker to count as evidence
_MOST_STRAGGLERS = 3
_LEAST_STALL_NS = 5 * 10**8

_PLACES = {"kernel_dispatch": "kernel", "memory_copy": "copy", "marker_api": "range"}


def find(report: Report) -> list[Report]:
    late = list(_stragglers(report)) or list(_scattered_waiting(report))
    stalls = list(_stalls(report))
    # A rank that was late mostly through its stalls does not have too much work.
    stalled = Counter[int | None]()
    for stall in stalls:
        stalled[stall["rank"]] += stall["cost_ns"]
    late = [found for found in late if 2 * stalled[found["rank"]] < found["cost_ns"]]
    return [*_hang(report), *stalls, *late, *_setup_waiting(report), *_idle_threads(report)]


def _cost(report: Report, wait_ns: int, least_share: float) -> int:
    """`wait_ns` for each rank that could have waited, or 0 if that is too little to mention."""
    cost = wait_ns // max(1, sum(map(_communicates, report["ranks"])) - 1)
    return cost if cost >= max(LEAST_COST_NS, least_share * _working_time(report)) else 0


def _waits_on_devices(report: Report) -> bool:
    return bool(sum(rank["gpu_comm_wait_ns"] - rank["time"]["mpi_wait_ns"] for rank in report["ranks"]) > 0)


def _working_time(report: Report) -> int:
    """Where the waiting is on devices, the time before and after their work, such as loading a model, says nothing."""
    if _waits_on_devices(report):
        return int(max(rank["gpu"]["span_ns"] for rank in report["ranks"] if rank["gpu"]))
    return int(report["recorded_ns"])


def _communicates(rank: Report) -> bool:
    return any(time for part, time in rank["time"].items() if "mpi" in part) or bool(
        rank["gpu"] and rank["gpu"]["comm_ns"]
    )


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
        yield finding("stall", title, stall["length_ns"], evidence, advice, late[0] if len(late) == 1 else None)


def _stragglers(report: Report) -> Iterator[Report]:
    typical = median_low(rank["caused_wait_ns"] for rank in report["ranks"])
    for straggler in report["stragglers"][:_MOST_STRAGGLERS]:
        rank, caused = straggler["rank"], straggler["caused_wait_ns"]
        cost = _cost(report, caused, LEAST_SHARE)
        if not cost or caused < _TIMES_THE_TYPICAL_RANK * typical:
            return
        places = list(_slower_places(report, rank, cost))
        evidence = [
            f"it caused {duration(caused)} of waiting, {percent(caused, report['waits']['total_ns'])} of all",
            *(text for _, text in places),
            *(_slower_device if _waits_on_devices(report) else _slower_part)(report, rank, cost),
        ]
        work = f"the work in {places[0][0]}" if places else "the work"
        node = f"a node other than {straggler['host']}" if straggler["host"] else "another node"
        advice = (
            f"Check whether {work} is divided evenly. If it is, move rank {rank} to other cores, another device or "
            f"{node}, and see whether the delay follows it."
        )
        if not places and not report["regions"]:
            advice += " NVTX or ROCTx ranges around the phases of a step would show where the time goes."
        yield finding("straggler", f"Rank {rank} made the others wait", cost, evidence, advice, rank)


def _slower_places(report: Report, rank: int, cost: int) -> Iterator[tuple[str, str]]:
    """The kernel, the copy and the range in which `rank` exceeded the other ranks by most."""
    for category, noun in _PLACES.items():
        candidates = []
        for entry in report["totals"].get(category, {}).get("by_name", []):
            own = sum(slow["total_ns"] for slow in entry["slowest_ranks"] if slow["rank"] == rank)
            others = (entry["total_ns"] - own) // (len(report["ranks"]) - 1)
            # A communication kernel is long where it waits, which is an effect and not a cause.
            if own - others >= _LEAST_EXPLAINED * cost and not names.is_communication_kernel(entry["name"]):
                candidates.append((own - others, own, others, entry["name"]))
        if candidates:
            _, own, others, name = max(candidates)
            place = f"{noun} '{shortened(name)}'"
            yield place, f"its {place} took {duration(own)}, against a mean of {duration(others)} on the other ranks"


def _slower_device(report: Report, rank: int, cost: int) -> Iterator[str]:
    own = next(entry["gpu"] for entry in report["ranks"] if entry["rank"] == rank)
    others = [entry["gpu"] for entry in report["ranks"] if entry["gpu"] and entry["rank"] != rank]
    for key, verb in (("idle_ns", "was idle"), ("compute_ns", "computed")) if own and others else ():
        mean = sum(times[key] for times in others) // len(others)
        if own[key] - mean >= _LEAST_EXPLAINED * cost:
            yield f"its device {verb} for {duration(own[key])}, against {duration(mean)}"


def _slower_part(report: Report, rank: int, cost: int) -> Iterator[str]:
    time = next(entry["time"] for entry in report["ranks"] if entry["rank"] == rank)
    candidates = []
    for part in (part for part in report["time"] if part["part"] not in ("paused", "summarised")):
        own = time[f"{part['part']}_ns"]
        others = (part["total_ns"] - own) // (len(report["ranks"]) - 1)
        if own - others >= _LEAST_EXPLAINED * cost:
            candidates.append((own - others, own, others, part["label"]))
    if candidates:
        _, own, others, label = max(candidates)
        yield f"its time '{label}' was {duration(own)}, against {duration(others)}"


def _scattered_waiting(report: Report) -> Iterator[Report]:
    caused = sum(straggler["caused_wait_ns"] for straggler in report["stragglers"])
    if not (cost := _cost(report, caused, _LEAST_UNNAMED_SHARE)):
        return
    by_host: Counter[str] = Counter()
    for straggler in report["stragglers"]:
        by_host[straggler["host"]] += straggler["caused_wait_ns"]
    host, on_host = by_host.most_common(1)[0]
    residents = sum(rank["host"] == host for rank in report["ranks"])
    call = next(entry for entry in report["waits"]["by_call"] if entry["kind"] != "setup")
    where = f"the most waiting, {duration(call['wait_ns'])}, is for {call['call']}"
    if host and on_host >= _LEAST_HOST_SHARE * caused and 2 * residents <= len(report["ranks"]):
        evidence = [f"its {counted(residents, 'rank')} caused {percent(on_host, caused)} of the waiting", where]
        advice = "Run without that node. If the delay moves with its ranks, they have more work than the others."
        yield finding(
            "slow_host", f"The ranks on {host} made the others wait", cost * on_host // caused, evidence, advice
        )
    else:
        most = percent(report["stragglers"][0]["caused_wait_ns"], caused)
        evidence = [f"no rank caused more than {most} of the waiting", where]
        advice = "Look for work that varies from step to step, and for ranks that share cores with each other."
        yield finding("scattered_waiting", "Ranks wait for each other, and none stands out", cost, evidence, advice)


def _setup_waiting(report: Report) -> Iterator[Report]:
    for entry in report["waits"]["by_call"]:
        # Ranks reach MPI_Init as the launcher and the file system allow, which says nothing about the program.
        if entry["kind"] != "setup" or entry["call"] == "MPI_Init":
            continue
        if cost := _cost(report, entry["late_rank_wait_ns"], _LEAST_UNNAMED_SHARE):
            call, rank = entry["call"], entry["late_rank"]
            evidence = [f"the others waited there for it for {duration(entry['late_rank_wait_ns'])} in all"]
            advice = f"Look for work that rank {rank} does alone before that call, such as reading or writing files."
            yield finding("setup_waiting", f"Rank {rank} came late to {call}", cost, evidence, advice, rank)


def _idle_threads(report: Report) -> Iterator[Report]:
    def lost(regions: Report) -> int:
        return int(regions["total_ns"] * regions["wait_ns"] // max(regions["thread_ns"], 1))

    if not (openmp := report["openmp"]):
        return
    cost = lost(openmp) // openmp["ranks"]
    if cost >= max(LEAST_COST_NS, _LEAST_UNNAMED_SHARE * report["recorded_ns"]):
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
