"""How one quantity is spread over ranks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

_HIGHEST_KEPT = 3


@dataclass(slots=True)
class Spread:
    ranks: int
    total: int
    least: int
    highest: list[tuple[int, int]]  # value and rank, highest first; ties go to the lower rank

    @staticmethod
    def of(rank: int, value: int) -> "Spread":
        return Spread(1, value, value, [(value, rank)])

    @staticmethod
    def over(values: Iterable[tuple[int, int]]) -> "Spread":
        """`values` are pairs of rank and value; there must be one at least."""
        return reduce(add, (Spread.of(rank, value) for rank, value in values))

    def __add__(self, other: "Spread") -> "Spread":
        highest = sorted(self.highest + other.highest, key=lambda entry: (-entry[0], entry[1]))[:_HIGHEST_KEPT]
        return Spread(self.ranks + other.ranks, self.total + other.total, min(self.least, other.least), highest)

    def describe(self, unit: str = "ns") -> dict[str, Any]:
        return {
            "ranks": self.ranks,
            f"total_{unit}": self.total,
            f"min_{unit}": self.least,
            f"mean_{unit}": self.total // self.ranks,
            f"max_{unit}": self.highest[0][0],
            "max_rank": self.highest[0][1],
        }
