"""The costliest parallel regions, and how well they kept their threads busy."""

from hpcprof.reduce.wording import counted, duration, percent, share_of_run
from hpcprof.report.layout import MOST_ROWS, Report, Section, heading, paragraph, table


def openmp_section(report: Report) -> Section:
    if not (openmp := report.get("openmp")):
        return
    yield heading("OpenMP parallel regions, time per rank")
    line = f"{duration(openmp['mean_ns'])} in parallel regions, {share_of_run(openmp['mean_ns'], report)}."
    if openmp["thread_ns"]:
        line += f" Their threads spent {percent(openmp['wait_ns'], openmp['thread_ns'])} of that waiting at barriers."
    yield paragraph(line)
    regions = openmp["regions"][:MOST_ROWS]
    yield table(
        ("region", "count", "threads", "mean", "max", "waiting"),
        (
            (
                region["name"],
                f"{region['count']:,}",
                str(region["threads"]),
                duration(region["mean_ns"]),
                duration(region["max_ns"]),
                percent(region["wait_ns"], region["thread_ns"]),
            )
            for region in regions
        ),
    )
    if hidden := openmp["distinct_regions"] - len(regions):
        yield paragraph(f"and {counted(hidden, 'more region')}", "dim")
