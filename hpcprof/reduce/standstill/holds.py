"""A hold is one reason for which some ranks cannot go on. Holds and ranks make up the graph of who waits for whom."""

from dataclasses import dataclass, field
from enum import Enum


class Patience(Enum):
    """What a hold must outlast to be part of a hang."""

    CERTAIN = "nothing but the ranks that it needs can end it"
    USUAL = "the waits that the job has shown"
    DEVICE = "those, and the kernels that may be queued ahead"
    LONG = "those, and what healthy jobs do once: start, write their results, or hand out long tasks"


@dataclass(eq=False)
class Hold:
    call: str  # the one that the ranks are in, or on a device the one that they enqueued
    what: str  # as in "ranks 0-2 wait in ..."
    waiting: list[int]
    since_ns: int
    until_ns: int
    patience: Patience
    needed: frozenset[int] = frozenset()  # empty where no rank's coming would help
    needs_all: bool = True  # or any one of them may be enough
    missing: frozenset[int] = frozenset()  # those that never came
    unrecorded: frozenset[int] = frozenset()  # members of which nothing is known
    different: dict[str, list[int]] = field(default_factory=dict)  # who is in which collective, where they differ
    blocked: list[int] = field(default_factory=list)  # the waiting ranks that can do nothing else meanwhile
    is_collective: bool = False
    on_device: bool = False
    polling: bool = False
    note: str = ""
