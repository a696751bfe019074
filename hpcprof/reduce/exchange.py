"""Map and exchange: all that the reducer's stages know about where they run."""

import multiprocessing
import os
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from hpcprof.errors import HpcprofError
from hpcprof.reduce.arrays import changes
from hpcprof.reduce.progress import Progress
from hpcprof.store.codec import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_BUFFER_BYTES = 32 << 20


@dataclass(frozen=True)
class Topic:
    """A kind of row that one stage hands to the next."""

    name: str
    dtype: np.dtype[np.void]

    def with_region(self, wanted: bool) -> "Topic":
        """With the id of a region in each row, which a job without markers is spared."""
        return Topic(self.name, np.dtype([*self.dtype.descr, ("region", "i8")])) if wanted else self


class Mail(Protocol):
    def send(self, topic: Topic, partitions: Array, rows: Array) -> None:
        """Addresses each row to its partition. It can be received once the current `map` is over."""

    def receive(self, topic: Topic, partitions: range) -> Array:
        """Every row sent to these partitions, in no particular order. Several tasks may ask for the same ones."""


class Workers(Protocol):
    def map(self, activity: str, task: Callable[[Item, Mail], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Runs `task` on each item. The task, the items and the results must be fit to pickle.

        `activity` is shown with the progress; with none, that is left to the task.
        """


class FolderMail:
    """A folder per partition, holding a file per sending process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._buffered: dict[Topic, list[tuple[Array, Array]]] = defaultdict(list)
        self._buffered_bytes = 0

    def send(self, topic: Topic, partitions: Array, rows: Array) -> None:
        if len(rows):
            self._buffered[topic].append((partitions, rows))
            self._buffered_bytes += rows.nbytes
        if self._buffered_bytes > _BUFFER_BYTES:
            self.flush()

    def receive(self, topic: Topic, partitions: range) -> Array:
        paths = [path for partition in partitions for path in self._box(topic, partition).glob("*")]
        return np.frombuffer(bytearray().join(path.read_bytes() for path in paths), topic.dtype)

    def flush(self) -> None:
        for topic, batches in self._buffered.items():
            partitions = np.concatenate([partitions for partitions, _ in batches])
            order = np.argsort(partitions, kind="stable")
            # As bytes, because numpy joins structured arrays a field at a time.
            rows = np.frombuffer(b"".join(rows.data for _, rows in batches), topic.dtype).take(order)
            partitions = partitions[order]
            firsts = np.flatnonzero(changes(partitions))
            for partition, part in zip(partitions[firsts].tolist(), np.split(rows, firsts[1:]), strict=True):
                self._append(self._box(topic, partition), part)
        self._buffered.clear()
        self._buffered_bytes = 0

    def _append(self, box: Path, rows: Array) -> None:
        try:
            box.mkdir(exist_ok=True)
            with (box / str(os.getpid())).open("ab") as file:
                file.write(rows.data)
        except OSError as error:
            raise no_scratch(self._folder.parent, error) from error

    def _box(self, topic: Topic, partition: int) -> Path:
        return self._folder / f"{topic.name}-{partition}"


class LocalWorkers:
    """Runs tasks in this process, or on a pool of this node's processes, with their mail in a folder."""

    def __init__(self, folder: Path, pool: ProcessPoolExecutor | None, apart: bool) -> None:
        self._folder = folder
        self._pool = pool
        self._apart = apart
        self._progress = Progress()

    def map(self, activity: str, task: Callable[[Item, Mail], Result], items: Sequence[Item]) -> Iterator[Result]:
        run = partial(_run_task, task, self._folder)
        try:
            pool = self._pool if self._apart or len(items) > 1 else None
            results = pool.map(run, items) if pool else map(run, items)
            for done, result in enumerate(results, 1):
                self._progress.update(activity, done, len(items))
                yield result
        except BrokenProcessPool as error:
            raise HpcprofError("a worker process was killed; if memory ran out, use fewer --jobs") from error
        finally:
            self._progress.clear()


@contextmanager
def local_workers(jobs: int, scratch: Path | None = None, apart: bool = False) -> Iterator[LocalWorkers]:
    """With `apart`, no task runs in this process."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="hpcprof-merge-", dir=scratch)
    except OSError as error:
        raise no_scratch(scratch or "the temporary folder", error) from error
    # Forked workers start at once, and no rank file is open between maps for them to inherit.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_worker) if jobs > 1 or apart else None
    with folder:
        try:
            yield LocalWorkers(Path(folder.name), pool, apart)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A signal to the whole job ends a worker silently, and the parent does the cleaning up."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def _run_task(task: Callable[[Item, Mail], Result], folder: Path, item: Item) -> Result:
    mail = FolderMail(folder)
    result = task(item, mail)
    mail.flush()
    return result


def no_scratch(folder: Path | str, error: OSError) -> HpcprofError:
    return HpcprofError(f"{folder}: cannot hold temporary files ({error.strerror}); name another with --scratch")
