"""A piecewise linear map from one clock's times to another's."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Curve:
    """Maps t to t + shift + correction(t - origin), where the correction is linear between the knots.

    A float cannot hold the nanoseconds of a node that has been up for months, so only the correction is one.
    """

    shift: int
    origin: int
    knots: Floats
    corrections: Floats

    @staticmethod
    def constant(shift: int) -> "Curve":
        return Curve(shift, 0, np.empty(0), np.empty(0))

    def shifted(self, by: int) -> "Curve":
        return replace(self, shift=self.shift + by)

    def then(self, other: "Curve") -> "Curve":
        """This map followed by `other`, which has knots."""
        later = self.shift + self.origin - other.origin  # from our knots' origin to theirs
        if not len(self.knots):
            return Curve(self.shift + other.shift, other.origin - self.shift, other.knots, other.corrections)
        theirs = other.knots - later
        knots = np.union1d(self.knots, theirs - np.interp(theirs, self.knots + self.corrections, self.corrections))
        first = np.interp(knots, self.knots, self.corrections)
        second = np.interp(knots + first, theirs, other.corrections)
        return Curve(self.shift + other.shift, self.origin, knots, first + second)

    def forward(self, ns: Times) -> Times:
        ns = np.asarray(ns, dtype=np.int64)
        if not len(self.knots):
            return ns + self.shift
        return ns + self.shift + _rounded(np.interp(ns - self.origin, self.knots, self.corrections))

    def backward(self, ns: Times) -> Times:
        ns = np.asarray(ns, dtype=np.int64) - self.shift
        if not len(self.knots):
            return ns
        return ns - _rounded(np.interp(ns - self.origin, self.knots + self.corrections, self.corrections))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Curve)
            and (self.shift, self.origin) == (other.shift, other.origin)
            and np.array_equal(self.knots, other.knots)
            and np.array_equal(self.corrections, other.corrections)
        )


def _rounded(values: Floats) -> Times:
    return np.rint(values).astype(np.int64)
