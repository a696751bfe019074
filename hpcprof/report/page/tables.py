"""The tables that are too long for a terminal."""

from hpcprof.reduce.wording import duration, rank_list, size
from hpcprof.report import region_sections as regions
from hpcprof.report.layout import Report, Section, heading, paragraph, rest, table
from hpcprof.report.page.markup import Tree
from hpcprof.report.sections import CLOCK_METHODS

_MOST_RANKS = 4096


def region_tree(report: Report) -> Section:
    if not (found := report["regions"]):
        return
    nodes, several = found["tree"], len(found["channels"]) > 1
    charges = [key for key in regions.CHARGES if any(node[key] for node in nodes)]
    header = ["region", "count", "exclusive", "inclusive", "min", "max", "at rank"]
    header += [regions.CHARGES[key] for key in charges]
    rows = [
        (
            regions.region_label({**node, "depth": 0}, several),
            *regions.region_times(node),
            *(duration(node[key] // node["inclusive"]["ranks"]) if node[key] else "-" for key in charges),
        )
        for node in nodes
    ]
    yield heading("Regions, time per rank")
    yield Tree(header, [*rows], [node["depth"] for node in nodes])
    yield from regions.footnotes(found, nodes)
    yield from regions.legend(charges)
    yield from regions.unplaced_work(found["unplaced"])


def ranks(report: Report) -> Section:
    entries = report["ranks"]
    if len(entries) > _MOST_RANKS:
        notable = sorted(entries, key=lambda rank: (not rank["exit_code"], -rank["caused_wait_ns"]))
        entries = sorted(notable[:_MOST_RANKS], key=lambda rank: rank["rank"])
    columns = {
        "elapsed": [rank["elapsed_ns"] for rank in entries],
        "useful": [rank["useful_ns"] for rank in entries],
        "MPI wait": [rank["time"]["mpi_wait_ns"] for rank in entries],
        "MPI transfer": [rank["time"]["mpi_transfer_ns"] for rank in entries],
        "sync": [rank["time"]["device_wait_ns"] for rank in entries],
        "GPU wait": [rank["gpu_comm_wait_ns"] for rank in entries],
        "GPU idle": [rank["gpu"] and rank["gpu"]["idle_ns"] for rank in entries],
        "caused wait": [rank["caused_wait_ns"] for rank in entries],
    }
    cells = {
        "rank": [str(rank["rank"]) for rank in entries],
        "host": [rank["host"] for rank in entries],
        "end": [f"{rank['end_state']} {rank['exit_code'] or ''}".strip() for rank in entries],
        "events": [f"{rank['events']:,}" for rank in entries],
        "dropped": [f"{rank['dropped']:,}" if rank["dropped"] else "" for rank in entries],
        **{
            name: ["-" if ns is None else duration(ns) for ns in times] for name, times in columns.items() if any(times)
        },
        "peak memory": [size(rank["memory"]["peak_bytes"]) if rank["memory"] else "" for rank in entries],
    }
    shown = {name: column for name, column in cells.items() if any(column)}
    yield heading("Ranks")
    yield table(list(shown), zip(*shown.values(), strict=True))
    if len(entries) < len(report["ranks"]):
        yield paragraph("These are the ranks that failed, and those that caused most waiting.", "dim")
        yield from rest(len(report["ranks"]) - len(entries))


def clocks(report: Report) -> Section:
    if len(report["clocks"]) < 2:
        return
    worst = sorted(report["clocks"], key=lambda clock: (clock["error_ns"] is not None, -(clock["error_ns"] or 0)))
    yield heading("Clocks, the least certain first")
    yield table(
        ("node", "ranks", "method", "error", "drift, ppm", "samples"),
        (
            (
                clock["host"] or "-",
                rank_list(clock["ranks"]).partition(" ")[2],
                CLOCK_METHODS[clock["method"]],
                "unknown" if clock["error_ns"] is None else duration(clock["error_ns"]),
                "-" if clock["drift_ppm"] is None else f"{clock['drift_ppm']:.2f}",
                f"{clock['samples']:,}",
            )
            for clock in worst[: _MOST_RANKS // 4]
        ),
    )
    yield from rest(len(worst) - _MOST_RANKS // 4)
