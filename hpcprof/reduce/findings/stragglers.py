"""Findings about the ranks that made the others wait. The cost is what a replay without their delays saves."""

import re
from collections.abc import Iterator

from hpcprof.reduce.findings.finding import LEAST_COST_NS, LEAST_SHARE, finding
from hpcprof.reduce.findings.working_time import least_unnamed_cost, per_rank, waits_on_devices, working_time
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, percent, rank_list, sentence, shortened

_LEAST_EXPLAINED = 0.25  # of a straggler's cost, for a part of its time to count as evidence
_CLEARLY_MORE = 1.25  # what mending a group must save, against mending its ranks one at a time
_ALONE = 0.7  # of the mean wait in collectives, that even the last but one waited

_POSTS_A_REQUEST = re.compile(r"MPI_(I(?!nit|nter|m?probe)\w+|\w+_init)")
_ROLES = {"late_sender": "late sender", "late_receiver": "late receiver", "late_root": "late root"}


def find(report: Report) -> list[Report]:
    least = max(LEAST_COST_NS, LEAST_SHARE * working_time(report))
    singles = [origin for origin in report["origins"] if origin["saving_ns"] >= least]
    groups = {group["kind"]: group for group in report["late_groups"]}
    for group in (groups[kind] for kind in ("slow", "host") if kind in groups):
        apart = sum(origin["saving_ns"] for origin in singles if origin["rank"] in group["ranks"])
        if group["saving_ns"] >= max(_CLEARLY_MORE * apart, least_unnamed_cost(report)):
            others = [origin for origin in singles if origin["rank"] not in group["ranks"]]
            return [_group(report, group), *(_straggler(report, origin) for origin in others)]
    if singles:
        return [_straggler(report, origin) for origin in singles]
    return list(_scattered(report, groups["all"])) if "all" in groups else []


def _straggler(report: Report, origin: Report) -> Report:
    rank, cost = origin["rank"], origin["saving_ns"]
    own = next(entry for entry in report["ranks"] if entry["rank"] == rank)
    caused, at = own["caused_wait_ns"], origin["waited_at"]
    evidence = [
        f"it caused {duration(caused)} of waiting, {percent(caused, report['waits']['total_ns'])} of all"
        + (f", starting in {_call(report, at)}" if at else ""),
        _pattern(origin),
        *map(_slower, origin["slower_in"]),
        *(_slower_device if waits_on_devices(report) else _slower_part)(report, own, origin),
        *_meanwhile(origin),
        *_neighbours(report, own),
        _meaning(report, cost, 1),
    ]
    title = f"Rank {rank} made the others wait"
    return finding("straggler", title, cost, evidence, _advice(report, own, origin), rank, origin["at_ns"])


def cause(report: Report, rank: int) -> Iterator[str]:
    """A straggler's cause in one sentence, if it is known."""
    origin = next(origin for origin in report["origins"] if origin["rank"] == rank)
    if origin["slower_in"]:
        yield f"It took longer than its peers in {_place(origin['slower_in'][0])}."
    elif _is_starved(origin):
        yield "Meanwhile its device was mostly idle, waiting for its host."


def call_and_site(at: Report) -> str:
    if not at["site"]:
        return str(at["call"])
    return f"{at['call']}{', completed' if _POSTS_A_REQUEST.fullmatch(at['call']) else ''} at {shortened(at['site'])}"


def _is_starved(origin: Report) -> bool:
    return bool(2 * (origin["device_idle_ns"] or 0) > origin["held_ns"])


def _call(report: Report, at: Report) -> str:
    text = call_and_site(at)
    if at["members"] and at["members"] < report["launch"]["size"]:
        text += f", on a communicator of {counted(at['members'], 'rank')}"
    return text + (f", for a {_ROLES[at['kind']]}" if at["kind"] in _ROLES else "")


def _pattern(origin: Report) -> str:
    if origin["pattern"] == "once":
        return f"most of that was one delay, of {duration(origin['longest_ns'])}"
    if origin["pattern"] == "always":
        return "it was late throughout"
    return f"it was late at times, between {duration(origin['first_ns'])} and {duration(origin['last_ns'])}"


def _place(entry: Report) -> str:
    return f"{entry['kind']} '{shortened(entry['name'])}'"


def _slower(entry: Report) -> str:
    apart = ", their waiting apart" if entry["kind"] == "region" else ""
    own, peers = duration(entry["own_ns"]), duration(entry["peers_ns"])
    return f"its {_place(entry)} took {own}, against a mean of {peers} on the other ranks{apart}"


def _meanwhile(origin: Report) -> Iterator[str]:
    """Where one place explains the delay, what happened to follow it is beside the point."""
    held, idle = origin["held_ns"], origin["device_idle_ns"]
    if any(2 * (entry["own_ns"] - entry["peers_ns"]) > held for entry in origin["slower_in"]):
        return
    doing = [] if idle is None else [f"its device was idle for {percent(idle, held)}"]
    on_host = idle is None or 2 * idle > held
    if entries := [entry for entry in origin["meanwhile"] if (entry["kind"] == "region") == on_host]:
        inner = entries[-1] if on_host else max(entries, key=lambda entry: entry["time_ns"])
        doing.append(f"{'its host was in' if on_host else 'ran'} {_place(inner)} for {percent(inner['time_ns'], held)}")
    if doing:
        yield f"of the {duration(held)} in which others waited for it, {' and '.join(doing)}"


def _slower_device(report: Report, own: Report, origin: Report) -> Iterator[str]:
    others = [entry["gpu"] for entry in report["ranks"] if entry["gpu"] and entry is not own]
    for key, verb in (("idle_ns", "was idle"), ("compute_ns", "computed")) if own["gpu"] and others else ():
        mean = sum(times[key] for times in others) // len(others)
        if own["gpu"][key] - mean >= _LEAST_EXPLAINED * origin["saving_ns"]:
            yield f"its device {verb} for {duration(own['gpu'][key])}, against {duration(mean)}"


def _slower_part(report: Report, own: Report, origin: Report) -> Iterator[str]:
    candidates = []
    for part in (part for part in report["time"] if part["part"] not in ("paused", "summarised")):
        time = own["time"][f"{part['part']}_ns"]
        others = (part["total_ns"] - time) // max(1, len(report["ranks"]) - 1)
        if time - others >= _LEAST_EXPLAINED * origin["saving_ns"]:
            candidates.append((time - others, time, others, part["label"]))
    if candidates and not origin["slower_in"]:
        _, time, others, label = max(candidates)
        yield f"its time '{label}' was {duration(time)}, against {duration(others)}"


def _beside(report: Report, own: Report) -> list[Report]:
    return [entry for entry in report["ranks"] if entry["host"] and entry["host"] == own["host"] and entry is not own]


def _node_is_cleared(report: Report, own: Report) -> bool:
    """The other ranks on its node waited as the rest did."""

    def waited(ranks: list[Report]) -> float:
        return float(sum(rank["time"]["mpi_wait_ns"] + rank["gpu_comm_wait_ns"] for rank in ranks) / len(ranks))

    beside = _beside(report, own)
    return bool(beside) and waited(beside) >= 0.75 * waited([entry for entry in report["ranks"] if entry is not own])


def _neighbours(report: Report, own: Report) -> Iterator[str]:
    if (report["launch"]["hosts"] or 0) > 1 and _node_is_cleared(report, own):
        yield f"the rest of {own['host']} kept up, so the node is not the cause"


def _meaning(report: Report, cost: int, slow: int) -> str:
    ranks = max(len(report["ranks"]), slow)
    shared = duration(cost * (ranks - slow) // ranks)
    return f"the cost is what removing the delay would save; sharing it out evenly would save about {shared}"


def _advice(report: Report, own: Report, origin: Report) -> str:
    rank, slower, at = own["rank"], origin["slower_in"], origin["waited_at"]
    work = f"the work in {_place(slower[0])}" if slower else "the work"
    node = "" if _node_is_cleared(report, own) else " or another node"
    if slower and slower[0]["kind"] != "region":
        advice = f"Check whether {work} is divided evenly. If it is, give rank {rank} another device{node}."
    elif origin["pattern"] == "once":
        advice = f"Look for what rank {rank} does alone at that time, such as reading or writing files."
    elif _is_starved(origin):
        advice = (
            f"Rank {rank}'s host feeds its device too slowly. Check what else runs on its cores, and whether it has "
            f"host work that the others lack; then move it to other cores{node}."
        )
    elif at and at["kind"] == "late_root":
        advice = f"Shorten or share what rank {rank} does before {at['call']}, or let the others work meanwhile."
    elif at and at["kind"] == "late_receiver":
        advice = f"Post rank {rank}'s receive before {work} that delays it, or shorten that work."
    else:
        advice = (
            f"Check whether {work} is divided evenly. If it is, move rank {rank} to other cores{node}, and see "
            "whether the delay follows it."
        )
    if not slower and not report["regions"]:
        advice += " Regions around the phases of a step would show where the time goes."
    return advice


def _most_waiting(report: Report) -> tuple[str, int]:
    at = next(entry for entry in report["waits"]["by_site"] if entry["kind"] not in ("setup", "device"))
    return f"the most waiting, {duration(at['wait_ns'])}, is in {_call(report, at)}", at["at_ns"]


def _group(report: Report, group: Report) -> Report:
    members, cost = set(group["ranks"]), group["saving_ns"]
    ranks = [entry for entry in report["ranks"] if entry["rank"] in members]
    share = percent(sum(entry["caused_wait_ns"] for entry in ranks), report["waits"]["total_ns"])
    origins = [origin for origin in report["origins"] if origin["rank"] in members]
    where, at_ns = _most_waiting(report)
    evidence = [f"these {len(ranks):,} ranks caused {share} of the waiting", where]
    for origin in origins[:1]:
        evidence.append(f"speeding up rank {origin['rank']} alone would save {duration(origin['saving_ns'])}")
        evidence += map(_slower, origin["slower_in"])
    evidence.append(_meaning(report, cost, len(ranks)))
    if {entry["rank"] for entry in (ranks[0], *_beside(report, ranks[0]))} == members:
        advice = "Run without that node. If the delay moves with its ranks, they have more work than the others."
        title = f"The ranks on {ranks[0]['host']} made the others wait"
        return finding("slow_host", title, cost, evidence, advice, at_ns=at_ns)
    advice = "Look for what these ranks have in common: more work, or cores or a device that they share."
    title = sentence(f"{rank_list(members)} made the others wait")[:-1]
    return finding("slow_ranks", title, cost, evidence, advice, at_ns=at_ns)


def _scattered(report: Report, everybody: Report) -> Iterator[Report]:
    caused = sum(straggler["caused_wait_ns"] for straggler in report["stragglers"])
    cost = min(everybody["saving_ns"], per_rank(report, caused))
    if cost < least_unnamed_cost(report):
        return
    waits = report["waits"]
    where, at_ns = _most_waiting(report)
    evidence = [
        f"no rank caused more than {percent(report['stragglers'][0]['caused_wait_ns'], caused)} of the waiting",
        where,
    ]
    alone = waits["last_alone_ns"]
    if len(everybody["ranks"]) > 2 and alone >= _ALONE * max(waits["mean_in_collectives_ns"], cost):
        evidence.append("each time, one rank came long after all the others")
        advice = "Look for work that ranks take in turns, such as output or garbage collection, and do it at one time."
        title = "A different rank is late each time"
        yield finding("moving_straggler", title, min(cost, alone), evidence, advice, at_ns=at_ns)
    else:
        advice = "Look for work that varies from step to step, and for ranks that share cores with each other."
        title = "Ranks wait for each other, and none stands out"
        yield finding("scattered_waiting", title, cost, evidence, advice, at_ns=at_ns)
