"""How the ranks ended and where, with like ranks together."""

import signal
from collections import defaultdict
from collections.abc import Collection, Mapping

from hpcprof.reduce.results import Report
from hpcprof.reduce.sites import Site, name_sites
from hpcprof.reduce.standstill.position import Event, Position
from hpcprof.reduce.wording import shortened

_SIGNALS = {128 + number.value: number.name for number in signal.Signals}
_FLUSH_NS = 10**9
_MOST_NAMED_SITES = 512


def ended_well(rank: Report) -> bool:
    return bool(rank["end_state"] == "exited" and not rank["exit_code"])


def how(rank: Report, position: Position | None) -> str:
    code = rank["exit_code"]
    if position and position.went_on:
        return "stopped its Collector"
    if rank["end_state"] == "exited" and not code:
        return "exited without calling MPI_Finalize" if _left_early(position) else "exited normally"
    if rank["end_state"] == "exited":
        return f"exited with status {code}"
    if rank["end_state"] == "signaled":
        return f"killed by {_SIGNALS.get(code, 'a signal')}"
    return "still running" if rank["end_state"] == "running" else "lost, with no record of the end"


def doing(position: Position) -> str:
    return _doing(position) + (" up to its ncclCommAbort" if position.gave_up else "")


def _doing(position: Position) -> str:
    if call := _innermost(position):
        aside = " on another thread" if not call.on_main_thread and call.category != "openmp" else ""
        return f"{'polling with' if call is position.polling else 'inside'} {shortened(call.name)}{aside}"
    return "not being recorded" if position.paused else "outside any recorded call"


def describe_endings(positions: Mapping[int, Position], ranks: list[Report], stopped: Collection[int]) -> list[Report]:
    """Ranks that ended alike and in the same place, in the order in which the first of each kind ended.

    The recording of those in `stopped` failed before their end, whose time is therefore not known.
    """
    groups = defaultdict(list)
    for rank in ranks:
        position = positions.get(rank["rank"])
        normal = ended_well(rank) and not _left_early(position)
        place = None if normal or not position else _place(position)
        groups[how(rank, position), normal, not normal and rank["rank"] in stopped, place].append(rank)
    endings = []
    for (ending, normal, cut_off, place), alike in groups.items():
        first = min(alike, key=lambda rank: _end_ns(rank, positions))
        entry: Report = {"how": ending, "normal": normal, "inside": None, "ranks": [rank["rank"] for rank in alike]}
        entry |= {"first_rank": first["rank"], "first_end_ns": first["end_ns"], "end_state": first["end_state"]}
        entry["recording_stopped"] = cut_off
        order = normal, first["end_state"] == "running", _end_ns(first, positions)
        endings.append(((*order[:2], -len(alike) if order[1] else order[2]), entry, alike if place else []))
    endings.sort(key=lambda ending: ending[0])
    shown = [positions[entry["first_rank"]] for _, entry, alike in endings if alike]
    events = (event for position in shown for event in (position.polling, *position.open, *position.last_events))
    sites = name_sites(list(dict.fromkeys(event.site for event in events if event and event.site))[:_MOST_NAMED_SITES])
    for _, entry, alike in endings:
        if alike:
            entry |= _whereabouts(positions[entry["first_rank"]], sites)
            entry["least_still_ns"] = max(0, min(_still_ns(positions[rank["rank"]]) for rank in alike))
    return [entry for _, entry, _ in endings]


def _left_early(position: Position | None) -> bool:
    return bool(position and position.mpi and not position.mpi.finalized and not position.paused)


def _end_ns(rank: Report, positions: Mapping[int, Position]) -> int:
    """For telling who was first. MPI_Abort ends all ranks at once, and a lost rank outlived its last flush."""
    calls = positions[rank["rank"]].open if rank["rank"] in positions else []
    end_ns: int = rank["end_ns"] + (_FLUSH_NS if rank["end_state"] == "lost" else 0)
    return next((call.start_ns for call in calls if call.name == "MPI_Abort"), end_ns)


def _innermost(position: Position) -> Event | None:
    """A thread in a library's call is why the others are at a barrier."""
    calls = [event for event in position.open if event.category != "marker_api"]
    calls.sort(key=lambda call: (call.category != "openmp", call.on_main_thread, call.category == "mpi_api"))
    call = calls[-1] if calls else None
    # A loop of polls is often caught inside one.
    if position.polling and (not call or call.name == position.polling.name or call.category == "openmp"):
        return position.polling
    return call


def _regions(position: Position) -> list[str]:
    regions = [event for event in position.open if event.category == "marker_api"]
    return [region.name for region in [region for region in regions if region.on_main_thread] or regions]


def _place(position: Position) -> tuple[object, ...]:
    call = _innermost(position)
    return doing(position), call.site if call else None, *_regions(position)


def _still_ns(position: Position) -> int:
    call = _innermost(position)
    return position.until_ns - (call.start_ns if call else position.progress_ns)


def _whereabouts(position: Position, sites: Mapping[Site, str]) -> Report:
    def describe(event: Event) -> Report:
        site = sites.get(event.site) if event.site else None
        return {"category": event.category, "name": event.name, "site": site, "start_ns": event.start_ns}

    call = _innermost(position)
    return {
        "doing": doing(position),
        "inside": call.name if call else next(reversed(_regions(position)), None),
        "site": describe(call)["site"] if call else None,
        "regions": _regions(position),
        "open_calls": [describe(event) for event in position.open if event.category != "marker_api"],
        "last_events": [{**describe(event), "end_ns": event.end_ns} for event in position.last_events],
    }
