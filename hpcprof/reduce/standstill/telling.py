"""The report's account of a hang: the call, who waits, who never came, and who is held up behind them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hpcprof.reduce.results import Report
from hpcprof.reduce.standstill import graph
from hpcprof.reduce.standstill.endings import doing, how
from hpcprof.reduce.standstill.graph import Graph, Node
from hpcprof.reduce.standstill.holds import Hold
from hpcprof.reduce.standstill.position import Position
from hpcprof.reduce.wording import duration, rank_list, sentence

_MOST_LISTED = 4
_ADVICE = {
    "different_collectives": "Every member must call the same collectives in the same order: find the branch at which "
    "these ranks parted.",
    "silent": "See what the ranks that never came are doing. If they are only slow, the job would go on.",
    "polling": "See what the polling loop expects, and which rank should have sent it.",
    "cycle": "Break the cycle: reorder the calls on one rank, or post the operations without blocking and then wait.",
    "ended": "Find why the ranks that never came ended early.",
    "finalized": "Find the branch or the loop count by which the ranks that never came left out this operation.",
    "unfinished": "Suspect the network, a device, or arguments that differ between the ranks.",
}


@dataclass
class Cause:
    kind: str
    nodes: list[Node]


def tell(
    cause: Cause, stuck: Graph, leading_to: Graph, positions: Mapping[int, Position], ranks: Mapping[int, Report]
) -> Report:
    holds = [node for node in graph.reachable(leading_to, cause.nodes) if isinstance(node, Hold)]
    culprits = {node for node in cause.nodes if isinstance(node, int)}
    own = [node for node in cause.nodes if isinstance(node, Hold)]
    if cause.kind == "polling" and own:
        culprits = {rank for hold in own if hold.polling for rank in hold.waiting}
        own = [hold for hold in own if not hold.polling]
    nearest = [hold for hold in own or holds if not culprits or not culprits.isdisjoint(hold.needed)]
    first = min(_alike(nearest), key=lambda group: _precedence(group, culprits))
    waiting = _waiting(first)
    missing = _missing(first, culprits)
    since, told = max(hold.since_ns for hold in first), set(first)
    hang: Report = {
        "kind": cause.kind,
        "call": first[0].call,
        "waiting_ranks": waiting,
        "missing_ranks": missing,
        "unrecorded_ranks": sorted(frozenset().union(*(hold.unrecorded for hold in first))),
        "since_ns": since,
        "waited_ns": max(hold.until_ns for hold in first) - since,
        "on_device": first[0].on_device,
        "different": [{"call": call, "ranks": alike} for call, alike in first[0].different.items()],
        "cycle": graph.shortest_cycle(stuck, min(culprits & set(waiting) or culprits)) if cause.kind == "cycle" else [],
        "behind": [
            {"call": group[0].call, "waiting_ranks": _waiting(group), "missing_ranks": _missing(group, set())}
            for group in _alike(hold for hold in holds if hold not in told and not hold.different)
            if not set(_waiting(group)).issubset(waiting if group[0].on_device else ())
        ],
        "advice": _ADVICE[cause.kind],
    }
    hang["headline"] = _headline(hang)
    hang["account"] = [sentence(line) for line in _account(hang, first[0], positions, ranks) if line]
    return hang


def _alike(holds: Iterable[Hold]) -> list[list[Hold]]:
    """Waits for messages in the same call go together, whoever the peers are."""
    groups: dict[object, list[Hold]] = defaultdict(list)
    for hold in holds:
        groups[hold if hold.is_collective else hold.call].append(hold)
    return list(groups.values())


def _precedence(group: list[Hold], culprits: set[int]) -> tuple[bool, bool, int, int]:
    """First comes the wait that nothing else holds up; then that of the most ranks."""
    also_others = any(hold.needs_all and not hold.needed <= culprits for hold in group)
    waiting = _waiting(group)
    return group[0].call == "MPI_Finalize", also_others, -len(waiting), waiting[0]


def _waiting(group: list[Hold]) -> list[int]:
    return sorted({rank for hold in group for rank in hold.waiting})


def _missing(group: list[Hold], culprits: set[int]) -> list[int]:
    missing: set[int] = set()
    for hold in group:
        ranks = hold.missing if hold.is_collective or not culprits else hold.missing & culprits
        missing |= ranks if hold.needs_all else ranks.difference(hold.waiting) or ranks
    return sorted(missing)


def _headline(hang: Report) -> str:
    """What follows "It hung in MPI_Barrier:"."""
    waiting, missing = rank_list(hang["waiting_ranks"]), rank_list(hang["missing_ranks"])
    if hang["different"]:
        return f"ranks {'enqueued' if hang['on_device'] else 'entered'} different collectives on one communicator"
    if hang["cycle"]:
        ranks = {*hang["waiting_ranks"], *hang["missing_ranks"]}
        return f"{rank_list(ranks)} waited for {'each other' if len(ranks) > 1 else 'itself'}"
    if hang["missing_ranks"]:
        return f"{waiting} waited, and {missing} never {'enqueued it' if hang['on_device'] else 'came'}"
    if hang["unrecorded_ranks"]:
        return f"{waiting} waited, perhaps for {rank_list(hang['unrecorded_ranks'])}, of which there is no record"
    return f"every rank concerned {'enqueued' if hang['on_device'] else 'began'} it, but it never ended on {waiting}"


def _account(hang: Report, hold: Hold, positions: Mapping[int, Position], ranks: Mapping[int, Report]) -> Iterable[str]:
    needed = (
        f" for {rank_list(hang['missing_ranks'])}"
        if hang["missing_ranks"] and not (hang["different"] or hang["cycle"])
        else ""
    )
    yield f"{rank_list(hang['waiting_ranks'])} waited {duration(hang['waited_ns'])}{needed} in {hold.what}"
    verb = "enqueued" if hang["on_device"] else "called"
    told = {rank for entry in hang["different"] for rank in entry["ranks"]} | set(hang["waiting_ranks"])
    for entry in sorted(hang["different"], key=lambda entry: -len(entry["ranks"]))[:_MOST_LISTED]:
        yield f"{rank_list(entry['ranks'])} {verb} {entry['call']}"
    if hang["kind"] == "unfinished" and not hang["unrecorded_ranks"]:
        yield f"Every rank concerned has {'enqueued' if hang['on_device'] else 'begun'} it"
    yield hold.note
    if len(cycle := hang["cycle"]) > 1:
        steps = [*cycle[: 2 * _MOST_LISTED], *([f"... ({len(cycle):,} ranks)"] if cycle[2 * _MOST_LISTED :] else [])]
        yield f"Each waits for the next: {' -> '.join(map(str, [*steps, cycle[0]]))}"
    instead = defaultdict(list)
    for rank in sorted(set(hang["missing_ranks"]) - told):
        gone = ranks[rank]["end_state"] != "running" and ranks[rank]["end_ns"] < hang["since_ns"] + hang["waited_ns"]
        where = how(ranks[rank], positions[rank]) if gone and hang["kind"] == "ended" else doing(positions[rank])
        instead[where].append(rank)
    for where, alike in list(instead.items())[:_MOST_LISTED]:
        yield f"Instead, {rank_list(alike)}: {where}"
    behind = [entry for entry in hang["behind"] if not set(entry["waiting_ranks"]) <= set(hang["missing_ranks"])]
    for entry in behind[:_MOST_LISTED]:
        needed = f", for {rank_list(entry['missing_ranks'])}" if entry["missing_ranks"] else ""
        yield f"Held up in turn: {rank_list(entry['waiting_ranks'])} in {entry['call']}{needed}"
    if hang["unrecorded_ranks"]:
        yield f"There is no record of {rank_list(hang['unrecorded_ranks'])}, which may not have come either"
