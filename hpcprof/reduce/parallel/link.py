"""Messages between the tasks of a launch, through mpi4py. Once it is made, nothing here blocks."""

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hpcprof import _loops
from hpcprof.record.launchers import Placement
from hpcprof.reduce.parallel.wire import Kind, Message, as_bytes
from hpcprof.store.codec import Array

_MPICH = "libmpi.so.12"
# Left to itself mpi4py takes the first MPI that it finds, which need not be the launcher's.
_LIBRARIES = {"openmpi": ("libmpi.so.40",), "hydra": (_MPICH, "libmpich.so.12")}


class Unusable(Exception):
    """Why MPI does not join the launcher's tasks."""


class Link:
    """Tasks have the launcher's numbers."""

    def __init__(self, placement: Placement) -> None:
        self._mpi = _start(placement.launcher)
        world = self._mpi.COMM_WORLD
        self.rank, self.size = placement.rank, int(world.size)
        ranks = sorted(world.allgather(placement.rank))
        if self.size == 1 or ranks != list(range(placement.size or self.size)):
            library = " ".join(self._mpi.Get_library_version().replace(",", " ").split()[:3])
            self._mpi.Finalize()
            raise Unusable(f"mpi4py's library ({library}) sees {self.size} of them, so it does not fit the launcher")
        self._world = world.Split(0, placement.rank)
        self._sending: list[tuple[Any, Array]] = []
        self._arriving: list[tuple[Any, int, Message]] = []

    @property
    def busy(self) -> bool:
        """Whether a message is on its way, and needs `arrived` to be called often."""
        return bool(self._sending or self._arriving)

    @property
    def unsent_bytes(self) -> int:
        return sum(len(data) for _, data in self._sending)

    def share(self, value: Any) -> list[Any]:
        """Every task's. It blocks, so it is for the start alone."""
        return list(self._world.allgather(value))

    def send(self, task: int, kind: Kind, number: int = 0, data: bytes | str | Array = b"") -> None:
        body = as_bytes(data)
        self._sending.append((self._world.Issend(body, task, number * len(Kind) + kind), body))

    def arrived(self) -> Iterator[tuple[int, Message]]:
        """Each with the task that sent it. A short message may overtake a long one."""
        status = self._mpi.Status()
        while (found := self._world.Improbe(status=status)) is not None:
            number, kind = divmod(status.tag, len(Kind))
            message = Message(Kind(kind), number, np.empty(status.Get_count(), np.uint8))
            self._arriving.append((found.Irecv(message.data), status.source, message))
        self._sending = [entry for entry in self._sending if not entry[0].Test()]
        arriving, self._arriving = self._arriving, []
        for request, source, message in arriving:
            if request.Test():
                yield source, message
            else:
                self._arriving.append((request, source, message))

    def close(self) -> None:
        """Returns once every task has called it. MPI may not end while a message is on its way."""
        barrier = None
        while barrier is None or not barrier.Test() or self.busy:
            if barrier is None and not self._sending:
                barrier = self._world.Ibarrier()
            if not list(self.arrived()):
                time.sleep(0.001)
        self._mpi.Finalize()


def _start(launcher: str) -> Any:
    folders = (f"{sys.prefix}/lib/", "")
    fitting = [folder + name for folder in folders for name in _LIBRARIES.get(launcher, ())]
    if fitting:
        os.environ.setdefault("MPI4PY_LIBMPI", os.pathsep.join([*fitting, "libmpi.so"]))
    try:
        import mpi4py

        mpi4py.rc(threads=False, finalize=False)
        try:
            from mpi4py import MPI
        except ImportError as error:
            if _MPICH not in str(error):
                raise
            _lend_mpich_its_usual_name()
            from mpi4py import MPI
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "mpi4py"
        reason = str(error).partition("\n")[0]
        raise Unusable("mpi4py is not installed" if absent else f"mpi4py does not load ({reason})") from error
    return MPI


def _lend_mpich_its_usual_name() -> None:
    """By now mpi4py has loaded it, to see which kind of MPI it is."""
    for name in (*os.environ.get("MPI4PY_LIBMPI", "").split(os.pathsep), "libmpi.so"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(name, os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    ctypes.CDLL(str(Path(_loops.__file__).with_name("native") / "libmpi-alias.so"))
