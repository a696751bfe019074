"""The rows of one rank file that a reader had to leave out."""

from collections import Counter
from dataclasses import dataclass, field

_MOST_TABLES_NAMED = 3


@dataclass
class Losses:
    # The rows lost and why, by table and chunk, so that reading a chunk again does not count it again.
    by_chunk: dict[tuple[str, int], tuple[int, str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.by_chunk)

    def __add__(self, other: "Losses") -> "Losses":
        both = Losses(dict(self.by_chunk))
        for (table, chunk), (rows, reason) in other.by_chunk.items():
            both.note(table, chunk, rows, reason)
        return both

    def note(self, table: str, chunk: int, rows: int, reason: str) -> None:
        self.by_chunk[table, chunk] = max((rows, reason), self.by_chunk.get((table, chunk), (0, "")))

    def rows(self) -> dict[str, int]:
        """By table, most first."""
        counts: Counter[str] = Counter()
        for (table, _), (rows, _) in sorted(self.by_chunk.items()):
            counts[table] += rows
        return dict(counts.most_common())

    def reason(self) -> str:
        """That of the largest loss."""
        return max(self.by_chunk.values())[1]

    def __str__(self) -> str:
        parts = [f"{rows:,} row{'' if rows == 1 else 's'} of {table}" for table, rows in self.rows().items()]
        more = " and more" if len(parts) > _MOST_TABLES_NAMED else ""
        return f"damaged ({self.reason()}), so {', '.join(parts[:_MOST_TABLES_NAMED])}{more} had to be left out"
