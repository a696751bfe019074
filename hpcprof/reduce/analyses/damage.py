"""The rank files that could be read only in part."""

from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import Scan
from hpcprof.reduce.wording import counted
from hpcprof.store.losses import Losses

_MOST_FILES_NAMED = 3


class DamageScan(Scan[int, Losses]):
    """Comes after every other scan, to learn what all of their reads left out."""

    def summary(self) -> dict[int, Losses]:
        losses = self.rank.reader.take_losses()
        return {self.rank.number: losses} if losses else {}


def describe(results: Results, report: Report) -> None:
    job, scanned = results.job, results.summaries.of(DamageScan)
    report["damaged_files"] = []
    sentences = []
    for file in job.launch.files:
        rank = file.info.rank
        losses = job.losses.get(rank, Losses()) + scanned.get(rank, Losses())
        if losses and rank not in results.summaries.failed:
            path = str(file.path.relative_to(job.directory))
            entry = {"path": path, "rank": rank, "reason": losses.reason(), "lost_rows": losses.rows()}
            report["damaged_files"].append(entry)
            sentences.append(f"{path} is {losses}. Counts, times and waits lack them.")
    if (more := len(sentences) - _MOST_FILES_NAMED) > 0:
        sentences[_MOST_FILES_NAMED:] = [f"{counted(more, 'more damaged file')}: see report.json."]
    report["warnings"][:0] = sentences
