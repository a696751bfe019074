"""Where imported ranks came from."""

from collections import defaultdict

from hpcprof.reduce.results import Report, Results


def describe(results: Results, report: Report) -> None:
    ranks = defaultdict(list)
    for file in results.job.launch.files:
        if source := file.info.imported:
            ranks[str(source.get("format")), str(source.get("rank_from"))].append(file.info.rank)
    report["imported"] = [
        {"format": name, "rank_from": origin, "ranks": alike} for (name, origin), alike in sorted(ranks.items())
    ]
