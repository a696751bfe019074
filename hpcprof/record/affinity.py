"""The cores that the recorder runs on."""

import contextlib
import os


def widen() -> set[int]:
    """Moves off the rank's own cores to any that its launcher may use. Returns the rank's."""
    cpus = os.sched_getaffinity(0)
    with contextlib.suppress(OSError), open(f"/proc/{os.getppid()}/stat", "rb") as supervisor:  # noqa: PTH123
        launcher = int(supervisor.read().rpartition(b")")[2].split()[1])
        os.sched_setaffinity(0, cpus | os.sched_getaffinity(launcher))
    return cpus


def keep_off(rank_cpus: set[int], ranks_on_node: int) -> None:
    """Where the node has cores to spare. Linux likes to run a thread where its waker does, and that is the rank.

    Where it has none, each rank had better pay for its own events.
    """
    allowed = os.sched_getaffinity(0)
    if 0 < ranks_on_node * len(rank_cpus) < len(allowed):
        with contextlib.suppress(OSError):
            for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
                os.sched_setaffinity(int(thread), allowed - rank_cpus)
