"""The report's sections about efficiency, steps and communication."""

from collections.abc import Iterator

from hpcprof.reduce.findings.pace import link_evidence, link_name
from hpcprof.reduce.wording import counted, duration, percent, rank_list, rate, shortened, size
from hpcprof.report.layout import Report, Section, heading, paragraph, rest, table

_MOST_ROWS = 3
_LEAST_LOSS = 0.02  # of the run, for a region to be listed
_LEAST_TRANSFER = 0.01  # of the run, for an operation to be listed
_USEFUL = {
    "host": "time outside MPI",
    "gpu": "time in compute kernels",
    "mixed": "time in compute kernels, or on a rank without any, time outside MPI",
}
_CAUSES = {"all_ranks": "more work", "some_ranks": "more work on rank {rank}", "not_work": "waiting or transfer"}


def efficiency_sections(report: Report) -> Section:
    for section in (efficiency_section, step_section, communication_section):
        yield from section(report)


def efficiency_section(report: Report) -> Section:
    run = report.get("efficiency")
    if not run or run["ranks"] < 2:
        return
    rows = [("whole run", run)]
    if report["steps"] and report["steps"]["efficiency"]:
        rows.append(("steady state", report["steps"]["efficiency"]))
    rows += _least_efficient_regions(report)
    keys = ("parallel", "load_balance", "communication")
    yield heading("Efficiency")
    yield table(
        ("", "parallel", "load balance", "communication", "busiest rank"),
        (
            (label, *("-" if entry[key] is None else percent(entry[key], 1) for key in keys), str(entry["max_rank"]))
            for label, entry in rows
        ),
    )
    note = f"Parallel = load balance x communication. Useful is {_USEFUL[run['useful']]}."
    if run["ranks"] < report["launch"]["size"]:
        note += f" It is known for {run['ranks']:,} of {counted(report['launch']['size'], 'rank')}."
    yield paragraph(note, "dim")


def _least_efficient_regions(report: Report) -> Iterator[tuple[str, Report]]:
    def lost(node: Report) -> int:
        entry = node["efficiency"]
        return int((entry["elapsed_ns"] or entry["max_useful_ns"]) - entry["mean_useful_ns"])

    tree = report["regions"]["tree"] if report["regions"] else []
    nodes = [node for node in tree if node.get("efficiency") and node["efficiency"]["ranks"] > 1 and node["name"]]
    step = report["steps"] and report["steps"]["name"]  # the steady state stands for that region
    costly = [node for node in nodes if lost(node) >= _LEAST_LOSS * report["recorded_ns"] and node["name"] != step]
    for node in sorted(costly, key=lambda node: -lost(node))[:_MOST_ROWS]:
        yield f"in {shortened(node['name'])}", node["efficiency"]


def step_section(report: Report) -> Section:
    if not (steps := report.get("steps")):
        return
    name, each = shortened(steps["name"], 40), steps["occurrences_per_step"]
    name = f"'{name}'" if steps["source"] == "marker" else name
    kind = "step" if steps["comparable"] else "irregular step"
    yield heading("Steps")
    yield paragraph(
        f"{counted(steps['count'], kind)}, by {name if each == 1 else f'{each:,} of {name}'}: median "
        f"{duration(steps['median_ns'])}, from {duration(steps['min_ns'])} to {duration(steps['max_ns'])}."
    )
    warm_up = f" (with {counted(steps['warm_up_steps'], 'step')})" if steps["warm_up_steps"] else ""
    yield paragraph(
        f"Start-up {duration(steps['steady_start_ns'])}{warm_up}, steady state "
        f"{duration(steps['steady_end_ns'] - steps['steady_start_ns'])}, after it {duration(steps['after_ns'])}."
    )
    if steps["slow"]:
        yield table(
            ("slow step", "at", "length", "because of"),
            (
                (
                    f"{entry['step']:,}",
                    duration(entry["start_ns"]),
                    duration(entry["length_ns"]),
                    _CAUSES[entry["cause"]].format(**entry)
                    + (" on all ranks" if entry["cause"] == "all_ranks" and steps["ranks"] > 1 else ""),
                )
                for entry in steps["slow"][:_MOST_ROWS]
            ),
        )
        if steps["slow_steps"] > _MOST_ROWS:
            excess = sum(cause["excess_ns"] for cause in steps["slow_by_cause"].values())
            yield paragraph(f"In all, {steps['slow_steps']:,} slow steps added {duration(excess)}.", "dim")


def communication_section(report: Report) -> Section:
    if (communication := report.get("communication")) and (parts := list(_communication_parts(report, communication))):
        yield heading("Communication")
        yield from parts


def _communication_parts(report: Report, communication: Report) -> Section:
    if report["gpu"]:  # without kernels all of it is exposed, and the parts of the time have said how much
        exposed = communication["exposed"]
        yield paragraph(
            f"Exposed, with no kernel computing: {duration(exposed['mean_ns'])} per rank, "
            f"{percent(exposed['total_ns'], communication['total_ns'])} of communication."
        )
    if (matrix := communication["matrix"]) and matrix["total_bytes"]:
        most = matrix["bytes"].index(max(matrix["bytes"]))
        source, target = (
            rank_list(range(first, min(first + matrix["ranks_per_group"], report["launch"]["size"])))
            for first in (matrix["source"][most], matrix["target"][most])
        )
        yield paragraph(
            f"{size(matrix['total_bytes'])} in {counted(matrix['total_messages'], 'message')}; most, "
            f"{size(matrix['bytes'][most])}, from {source} to {target}."
        )
    least = _LEAST_TRANSFER * report["recorded_ns"]
    timed = [entry for entry in communication["bandwidth"] if entry["bus_bytes_per_second"]]
    if timed := [entry for entry in timed if entry["transfer_ns"] >= least]:
        yield table(
            ("operation", "ranks", "up to", "timed", "each", "bus bandwidth"),
            (
                (
                    entry["call"],
                    f"{entry['members']:,}",
                    size(entry["up_to_bytes"]),
                    f"{entry['timed']:,}",
                    duration(entry["transfer_ns"] / entry["timed"]),
                    rate(entry["bus_bytes_per_second"]),
                )
                for entry in timed[:_MOST_ROWS]
            ),
        )
    for link in communication["slow_links"][:_MOST_ROWS]:
        yield paragraph(f"Slow link {link_name(link)}: {link_evidence(link)}.", "yellow")
    yield from rest(len(communication["slow_links"]) - _MOST_ROWS)
