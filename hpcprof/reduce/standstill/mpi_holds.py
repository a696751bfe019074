"""Sets each rank's wait in MPI against how far the others have got."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from hpcprof.reduce import names
from hpcprof.reduce.standstill.holds import Hold, Patience
from hpcprof.reduce.standstill.mpi_state import MpiState, MpiWait, Operation
from hpcprof.reduce.standstill.position import Position
from hpcprof.store.schema import Role, Special

_WORLD = 1  # the id of MPI_COMM_WORLD
_MOST_COMBINED = 64
_EAGER_BYTES = 4096  # libraries send this much without waiting for the receive


@dataclass(eq=False)
class _Need:
    """What keeps one operation from ending. Ranks with the same need share the object."""

    what: str = ""
    needed: frozenset[int] = frozenset()
    missing: frozenset[int] = frozenset()
    unrecorded: frozenset[int] = frozenset()
    different: dict[str, list[int]] = field(default_factory=dict)
    needs_all: bool = True
    is_collective: bool = False
    patience: Patience = Patience.CERTAIN


def mpi_holds(positions: Mapping[int, Position], size: int) -> list[Hold]:
    needs = _Needs(positions, size)
    alike: dict[tuple[str, tuple[_Need, ...]], dict[int, MpiWait]] = defaultdict(dict)
    for rank, state in sorted(needs.states.items()):
        if state.wait and (found := needs.of_wait(rank, state.wait)):
            alike[state.wait.call, found][rank] = state.wait
    return [_hold(call, found, waits) for (call, found), waits in alike.items()]


def _hold(call: str, needs: tuple[_Need, ...], waits: dict[int, MpiWait]) -> Hold:
    first, only = needs[0], len(needs) == 1
    patience = max((need.patience for need in needs), key=list(Patience).index)
    if patience is Patience.CERTAIN and not all(wait.exact for wait in waits.values()):
        patience = Patience.USUAL
    if all(wait.leisurely for wait in waits.values()):
        patience = Patience.LONG
    what = first.what if all(need.what == first.what for need in needs) else ""
    return Hold(
        call,
        what if what.startswith(call) else f"{call} on {what}" if what else call,
        list(waits),
        max(wait.since_ns for wait in waits.values()),
        max(wait.until_ns for wait in waits.values()),
        patience,
        needed=frozenset().union(*(need.needed for need in needs)),
        # Nothing says which of its requests a call was given, so any one may be enough.
        needs_all=only and first.needs_all,
        missing=frozenset().union(*(need.missing for need in needs)),
        unrecorded=frozenset().union(*(need.unrecorded for need in needs)),
        different=first.different if only else {},
        blocked=[] if call == "MPI_Finalize" else list(waits),
        is_collective=only and first.is_collective,
        polling=all(wait.polling for wait in waits.values()),
    )


class _Needs:
    def __init__(self, positions: Mapping[int, Position], size: int) -> None:
        self.states = {rank: position.mpi or MpiState() for rank, position in positions.items()}
        self._not_started = frozenset(rank for rank, position in positions.items() if not position.mpi)
        self._size = size
        self._known: dict[object, _Need] = {}
        self._members: dict[int, frozenset[int]] = {}

    def of_wait(self, rank: int, wait: MpiWait) -> tuple[_Need, ...]:
        if names.is_start_up(wait.call):
            return (self._shared("start", self._start_up),)
        found = [(operation, need) for operation in wait.operations if (need := self._of(rank, operation))]
        if different := [need for _, need in found if need.different]:
            return (different[0],)
        unmet = [(operation, need) for operation, need in found if need.needed]
        # A short send has as a rule left already, and the size of one that is still in its call is not known.
        firm = [need for operation, need in unmet if not _may_be_eager(operation)]
        needs = tuple(dict.fromkeys(firm or [need for _, need in unmet or found]))
        # A hold of its own for each rank, each of which needs most others, would grow as the square of the job.
        return next(((need,) for need in needs if len(need.needed) > _MOST_COMBINED), needs)

    def _of(self, rank: int, operation: Operation) -> _Need | None:
        name, comm, peer = operation.name, operation.comm, operation.peer
        if operation.role in (Role.SEND, Role.RECEIVE) and peer == Special.ANY:
            return self._shared((name, comm), lambda: self._anyone(rank, operation))
        if operation.role in (Role.SEND, Role.RECEIVE) and peer >= 0:
            if peer not in self.states:
                return self._shared((name, "unseen", peer), lambda: _unseen(name, frozenset([peer])))
            if self._is_under_way(rank, operation):
                return self._shared((name, "under way"), lambda: _Need(name, patience=Patience.LONG))
            return self._shared((name, "peer", peer), lambda: _Need(name, frozenset([peer]), frozenset([peer])))
        if operation.role >= Role.ALL_TO_ALL and comm and operation.seq >= 0:
            key = ("end",) if name == "MPI_Finalize" else (name, comm, operation.seq, operation.root)
            need = self._shared(key, lambda: self._collective(rank, operation))
            # Once all have come, a collective on a file takes as long as the file system likes.
            return need if need.needed or need.different or not name.startswith("MPI_File") else None
        return None

    def _shared(self, key: object, make: Callable[[], _Need]) -> _Need:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _is_under_way(self, rank: int, operation: Operation) -> bool:
        """Both sides have begun. A long message may need both inside the library to move, and a short one has."""
        peer = self.states[operation.peer]
        if peer.has_begun(operation.counterpart, operation.seq):
            return peer.wait is not None or (operation.bytes <= _EAGER_BYTES and operation.name.startswith("MPI_I"))
        return operation.role == Role.SEND and any(
            other.role == Role.RECEIVE
            and other.comm == operation.comm
            and other.seq < 0
            and other.peer in (rank, Special.ANY)
            and other.tag in (operation.tag, Special.ANY)
            for other in (peer.wait.operations if peer.wait else ())
        )

    def _anyone(self, rank: int, operation: Operation) -> _Need:
        members = self._members_of(rank, operation.comm)
        what = f"{operation.name} from any source"
        if unrecorded := members.difference(self.states):
            return _Need(what, members - unrecorded, members - unrecorded, unrecorded, {}, False, False, Patience.LONG)
        at_work = sum(self.states[member].wait is None for member in members)
        patience = Patience.LONG if at_work > 1 else Patience.USUAL
        return _Need(what, members, members, needs_all=False, patience=patience)

    def _start_up(self) -> _Need:
        unrecorded = frozenset(range(self._size)).difference(self.states)
        return _Need("", self._not_started, self._not_started, unrecorded, is_collective=True, patience=Patience.LONG)

    def _collective(self, rank: int, operation: Operation) -> _Need:
        members = self._members_of(rank, operation.comm)
        need = _Need(operation.name, unrecorded=members.difference(self.states), is_collective=True)
        if operation.name == "MPI_Finalize":
            need.needed = need.missing = frozenset(r for r in members - need.unrecorded if not self.states[r].finalized)
            need.patience = Patience.LONG
            return need
        own = operation.name, operation.root
        entered: dict[tuple[str, int], list[int]] = defaultdict(list)
        absent = set()
        for member in sorted(members - need.unrecorded):
            state = self.states[member]
            other = state.collectives.get((operation.comm, operation.seq), own)
            if state.reached.get(operation.comm, -1) < operation.seq or other[0] == "MPI_Finalize":
                absent.add(member)
            else:
                # The two sides of an intercommunicator name the root differently.
                entered[own if other[0] == own[0] and min(other[1], own[1]) < 0 else other].append(member)
        if len(entered) > 1:
            roots_differ = len({name for name, _ in entered}) < len(entered)
            for (name, root), ranks in entered.items():
                need.different[f"{name} with root {root}" if roots_differ and root >= 0 else name] = ranks
            need.missing = members - need.unrecorded - set(entered[own])
            return need
        need.needed = need.missing = frozenset(absent)
        if not absent:
            need.patience = Patience.LONG
        elif operation.role == Role.FROM_ROOT and operation.root in absent:
            need.needed = frozenset([operation.root])
        elif operation.role != Role.ALL_TO_ALL:
            need.patience, need.needs_all = Patience.USUAL, False
        return need

    def _members_of(self, rank: int, comm: int) -> frozenset[int]:
        """A file past its size budget lacks later communicators. Then the ranks that have used one stand for it."""
        if comm not in self._members:
            runs = self.states[rank].members.get(comm) or ([range(self._size)] if comm == _WORLD else [])
            inside = (member for run in runs for member in run[: self._size] if 0 <= member < self._size)
            users = (member for member, state in self.states.items() if comm in state.reached)
            self._members[comm] = frozenset(inside if runs else users)
        return self._members[comm]


def _unseen(name: str, ranks: frozenset[int]) -> _Need:
    return _Need(name, unrecorded=ranks, patience=Patience.LONG)


def _may_be_eager(operation: Operation) -> bool:
    return operation.role == Role.SEND and operation.bytes <= _EAGER_BYTES and "ssend" not in operation.name.lower()
