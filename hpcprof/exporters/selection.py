"""The ranks and the time that are exported, and what the export has to say about them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.exporters.source import Source, Window
from hpcprof.reduce.event_clocks import open_aligned
from hpcprof.reduce.job import common_time
from hpcprof.reduce.progress import Progress
from hpcprof.reduce.wording import counted, duration, rank_list
from hpcprof.store.launches import RankFile
from hpcprof.store.schema import CATEGORIES


class Selection:
    def __init__(self, directory: Path, ranks: list[range] | None, window: Window) -> None:
        self.job = open_aligned(directory)
        self.window = window
        self.files = self._choose(ranks)
        self.warnings = list(self._doubts(ranks))
        self.exported = Counter[str]()  # events, by table
        self.end_ns = max(self._on_timeline(file, file.status.time_ns) for file in self.files)
        if window.start is not None and window.end is not None and window.start > window.end:
            raise HpcprofError(f"--start, {duration(window.start)}, is after --end, {duration(window.end)}")
        if window.start is not None and window.start > self.end_ns:
            raise HpcprofError(f"--start is {duration(window.start)}, but the run ended at {duration(self.end_ns)}")

    @property
    def wall_zero_ns(self) -> int | None:
        """The wall clock at the timeline's zero."""
        first = self.job.launch.files[0]
        if first.info.imported and not first.info.imported.get("has_wall_clock"):
            return None
        return first.info.start_wall_ns - self._on_timeline(first, first.info.start_ns)

    def sources(self) -> Iterator[Source]:
        """Each rank in turn. One is closed when the next is asked for."""
        progress, total = Progress(), sum(map(self._rows, self.files))
        flaws: dict[str, list[int]] = {}
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            progress.update("exporting", done, total)

        try:
            for file in self.files:
                with closing(Source(file, self.job.clocks[file.info.clock], self.window, advance)) as source:
                    yield source
                    self.exported += source.counts
                    for flaw in source.flaws():
                        flaws.setdefault(flaw, []).append(source.rank)
        finally:
            progress.clear()
        self.warnings += [f"On {rank_list(ranks)}, {flaw}." for flaw, ranks in flaws.items()]

    def events_if_over(self, limit: int) -> int | None:
        """The number of events selected, if that exceeds `limit`."""
        count = sum(map(self._rows, self.files))
        if count > limit and self.window != Window():
            count = 0
            for file in self.files:
                with closing(Source(file, self.job.clocks[file.info.clock], self.window)) as source:
                    count += source.count()
        return count if count > limit else None

    def _rows(self, file: RankFile) -> int:
        return sum(self.job.row_counts[file.info.rank].get(table, 0) for table in CATEGORIES)

    def _on_timeline(self, file: RankFile, time_ns: int) -> int:
        return common_time(self.job.clocks[file.info.clock], time_ns)

    def _choose(self, ranks: list[range] | None) -> list[RankFile]:
        files = self.job.launch.files
        chosen = [file for file in files if ranks is None or any(file.info.rank in span for span in ranks)]
        if not chosen:
            held = rank_list(file.info.rank for file in files)
            cause = "".join(f"; left out {error}" for error in self.job.launch.unreadable[:1])
            raise HpcprofError(f"{self.job.directory} has none of the ranks that --ranks names; it holds {held}{cause}")
        return chosen

    def _doubts(self, ranks: list[range] | None) -> Iterator[str]:
        launch = self.job.launch
        if launch.older:
            yield f"The folder holds several launches; this is the newest, {launch.key}."
        for error in launch.unreadable:
            yield f"Left out {error}."
        wanted = {rank for span in ranks or [range(launch.size)] for rank in span[: launch.size] if rank < launch.size}
        if absent := wanted.difference(file.info.rank for file in self.files):
            yield f"There is no data from {rank_list(absent)}."
        if any(span.stop > launch.size for span in ranks or ()):
            yield f"--ranks goes beyond the job's {counted(launch.size, 'rank')}."
        if dropping := [file for file in self.files if file.status.dropped]:
            count = counted(sum(file.status.dropped for file in dropping), "event")
            yield f"The recording dropped {count} on {rank_list(file.info.rank for file in dropping)}."
        if len({file.info.clock for file in self.files}) > 1:
            for method, text in (("none", "not aligned with the others"), ("wall", "aligned only by the wall clock")):
                if loose := [f.info.rank for f in self.files if self.job.clocks[f.info.clock].method == method]:
                    yield f"The times of {rank_list(loose)} are {text}."
