"""Map and exchange: all that the reducer's stages know about where they run. `parallel` has the ways to run them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from hpcprof.errors import HpcprofError
from hpcprof.store.codec import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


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

    def receive(self, topic: Topic, partitions: range, rank: int | None = None) -> Array:
        """Every row sent to these partitions, in no particular order. Several tasks may ask for the same ones.

        With `rank`, only the rows that have it in their column of that name.
        """


class Workers(Protocol):
    def map(self, activity: str, task: Callable[[Item, Mail], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Runs `task` on each item. The task, the items and the results must be fit to pickle.

        `activity` is shown with the progress; with none, that is left to the task.
        """

    def begin(self, task: Callable[[Item, Mail], Result], item: Item) -> Callable[[], Result]:
        """Lets one task that sends no mail run beside later maps. What it returns waits for the result, once."""


def no_scratch(folder: Path | str, error: OSError) -> HpcprofError:
    return HpcprofError(f"{folder}: cannot hold temporary files ({error.strerror}); name another with --scratch")
