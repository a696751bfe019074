"""The report's section about the program's own regions."""

from collections.abc import Sequence

from hpcprof.reduce.region_labels import DEFAULT_CHANNEL
from hpcprof.reduce.region_pruning import REST, prune, weight
from hpcprof.reduce.wording import counted, duration, shortened
from hpcprof.report.layout import Report, Section, heading, paragraph, table

_MOST_NODES = 16
_LEAST_SHARE = 0.005  # of the heaviest region, where there are too many to show
_MOST_INDENTS = 8
CHARGES = {
    "kernel_ns": "kernels",
    "copy_ns": "copies",
    "device_wait_ns": "sync",
    "gpu_comm_wait_ns": "GPU wait",
    "mpi_ns": "MPI",
    "mpi_wait_ns": "MPI wait",
}
_LEGEND = {
    "device_wait_ns": "sync: the host waits for its device",
    "gpu_comm_wait_ns": "GPU wait: the part of kernels spent waiting for peers",
    "mpi_wait_ns": "MPI wait: the part of MPI spent waiting for peers",
}
_FOLDED = {"other_names": "(other names)", "other_paths": "(other paths)"}


def region_sections(report: Report, flat: bool) -> Section:
    if not (regions := report.get("regions")):
        return
    entries = regions["by_name"] if flat else _shown_nodes(regions)
    selected = regions["selected_channels"]
    title = "Regions" + (f" of {shortened(', '.join(selected), 40)}" if selected else "") + (" by name" if flat else "")
    yield heading(f"{title}, time per rank")
    several = len(selected or regions["channels"]) > 1
    labels = [region_label(entry, several) for entry in entries]
    spread = ("min", "max", "at rank") if len(report["ranks"]) > 1 else ()
    yield table(
        ("region", "count", "exclusive", "inclusive", *spread),
        ((label, *region_times(entry)[: 3 + len(spread)]) for label, entry in zip(labels, entries, strict=True)),
    )
    if flat and regions["names"] > len(entries):
        yield paragraph(f"and {counted(regions['names'] - len(entries), 'more name')}", "dim")
    elif any(entry["kind"] == REST for entry in entries):
        yield paragraph("--flat lists regions by name, and report.json has more of the tree.", "dim")
    yield from footnotes(regions, entries)
    yield from _charges(report, entries, labels)
    yield from unplaced_work(regions["unplaced"])


def _shown_nodes(regions: Report) -> list[Report]:
    nodes = regions["tree"]
    least = int(_LEAST_SHARE * max(map(weight, nodes))) if len(nodes) > _MOST_NODES else 0
    return prune(nodes, regions["ranks"], _MOST_NODES, least)


def region_label(entry: Report, with_channel: bool) -> str:
    if entry["kind"] == REST:
        name = f"({entry['siblings']:,} more)"
    else:
        name = _FOLDED.get(entry["kind"]) or shortened(entry["name"], 200) or "(no name)"
        if with_channel and entry["channel"] not in ("", DEFAULT_CHANNEL):
            name = f"{shortened(entry['channel'], 12)}: {name}"
    depth = entry.get("depth", 0)
    indent = "  " * depth if depth <= _MOST_INDENTS else f"{depth:>{2 * _MOST_INDENTS - 1}}>"
    return indent + ("*" if entry["unfinished"] else "") + name


def region_times(entry: Report) -> tuple[str, ...]:
    count, inclusive = f"{entry['count']:,}", entry["inclusive"]
    if entry["kind"] == "mark":
        return count, "-", "mark", "-", "-", "-"
    if entry["kind"] == REST:
        return count, "-", duration(inclusive["mean_ns"]), "-", "-", "-"
    spread = (duration(inclusive[f"{key}_ns"]) for key in ("mean", "min", "max"))
    return count, duration(entry["exclusive"]["mean_ns"]), *spread, str(inclusive["max_rank"])


def _charges(report: Report, entries: Sequence[Report], labels: Sequence[str]) -> Section:
    rows = [
        (label, entry, entry["inclusive"]["ranks"])
        for label, entry in zip(labels, entries, strict=True)
        if any(entry[key] for key in CHARGES)
    ]
    if not rows:
        return
    outside = report["regions"]["outside"]
    if any(outside[key] for key in CHARGES):
        rows.append(("(in no region)", outside, len(report["ranks"])))
    keys = [key for key in CHARGES if any(entry[key] for _, entry, _ in rows)]
    yield heading("Launched or called from inside each region, time per rank")
    yield table(
        ("region", *(CHARGES[key] for key in keys)),
        (
            (label, *(duration(entry[key] // ranks) if entry[key] else "-" for key in keys))
            for label, entry, ranks in rows
        ),
    )
    yield from legend(keys)


def legend(charges: Sequence[str]) -> Section:
    if meanings := [_LEGEND[key] for key in charges if key in _LEGEND]:
        yield paragraph(f"{'; '.join(meanings)}.", "dim")


def footnotes(regions: Report, entries: Sequence[Report]) -> Section:
    if any(entry["unfinished"] for entry in entries):
        yield paragraph("* Some were still open at the end, and are counted until then.", "dim")
    folded = regions["folded"]
    if folded["by_name"]:
        count = counted(folded["by_name"], "marker")
        yield paragraph(f"Too many distinct names: (other names) holds {count} with the least time.", "yellow")
    if folded["by_path"]:
        count = counted(folded["by_path"], "marker")
        yield paragraph(
            f"Too many or too deep paths: (other paths) holds {count}. What they launched or called is not charged "
            "to their names.",
            "yellow",
        )
    if folded["across_ranks"]:
        yield paragraph(
            "The ranks have too many different regions: the shortest are left out, or lack some ranks and waits.",
            "yellow",
        )


def unplaced_work(unplaced: Report) -> Section:
    parts = [
        f"{unplaced[count]:,} {one if unplaced[count] == 1 else count} ({duration(unplaced[time])})"
        for count, one, time in (("kernels", "kernel", "kernel_ns"), ("copies", "copy", "copy_ns"))
        if unplaced[count]
    ]
    if parts:
        text = f"Not placed in any region, because the launching call was not recorded: {' and '.join(parts)} in all."
        yield paragraph(text, "yellow")
