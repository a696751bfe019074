"""Stacks of a rank that hangs: the recorder's own taker is set on a process under hpcprof."""

import os
import time
from collections.abc import Iterator

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed
from hpcprof.record.options import STACKS_AFTER
from hpcprof.record.stacks.attempt import Attempt

_ONLY_STACKS = "Everything else is recorded, and a hang is still named by its calls."


def examine(node: Node) -> Iterator[Finding]:
    try:
        with node.record(take_own) as ((native, python, problems), _):
            pass
    except (TrialFailed, OSError) as error:
        yield Finding(State.WARNING, f"Could not be tried: {error}", _ONLY_STACKS)
        return
    if native and python:
        yield Finding(State.OK, f"Native and Python stacks can be taken; see {STACKS_AFTER.flag}.")
    else:
        cause = "; ".join(problems) or "no frame was found"
        yield Finding(State.WARNING, f"No {'Python ' if native else ''}stacks: {cause}.", _ONLY_STACKS)


def take_own() -> tuple[bool, bool, tuple[str, ...]]:
    """As in a job, the taker descends from the supervisor and is no ancestor of ours: Yama goes by that."""
    attempt = Attempt([os.getpid()], 0, 0)
    while not (snapshot := attempt.poll()):
        time.sleep(0.02)
    return bool(snapshot.stacks), any(stack.python for stack in snapshot.stacks), snapshot.problems
