"""What the report says, in order. No section grows with the number of ranks."""

import shlex

from hpcprof.reduce.findings.stragglers import call_and_site
from hpcprof.reduce.wording import counted, duration, percent, rank_list, share_of_run, shortened, size
from hpcprof.report.device_sections import device_sections
from hpcprof.report.efficiency_sections import efficiency_sections
from hpcprof.report.layout import MOST_ROWS, SPREAD, Report, Section, heading, paragraph, rest, spread, table
from hpcprof.report.note_section import note_section
from hpcprof.report.openmp_section import openmp_section
from hpcprof.report.path_section import path_section
from hpcprof.report.region_sections import region_sections
from hpcprof.report.stack_section import stack_section
from hpcprof.report.standstill_sections import standstill_sections
from hpcprof.report.summary_sections import summary_sections

_MOST_RANKS = 5
_MOST_WARNINGS = 12
_LEAST_SITE_SHARE = 0.01  # of all ranks' time

_TITLES = {
    "kernel_dispatch": "Kernels",
    "memory_copy": "Copies",
    "memory_allocation": "Allocations",
    "mpi_api": "MPI calls",
    "rccl_api": "RCCL and NCCL calls",
    "hip_api": "HIP calls",
    "hsa_api": "HSA calls",
    "cuda_api": "CUDA calls",
    "opencl_api": "OpenCL calls",
    "rocdecode_api": "rocDecode calls",
    "openmp": "OpenMP events of all threads",
}
CLOCK_METHODS = {
    "reference": "the reference",
    "samples": "aligned by sampling",
    "events": "aligned by communication",
    "wall": "aligned by the wall clock",
    "none": "not aligned",
}
_WAIT_KINDS = {
    "collective": "collective",
    "late_sender": "late sender",
    "late_receiver": "late receiver",
    "late_root": "late root",
    "device": "for the device",
    "setup": "set-up",
}


def sections(report: Report, flat: bool) -> Section:
    for section in (
        _opening,
        data_section,
        standstill_sections,
        stack_section,
        time_section,
        summary_sections,
        _findings,
        note_section,
        late_section,
    ):
        yield from section(report)
    yield from path_section(report)
    yield from efficiency_sections(report)
    yield from region_sections(report, flat)
    yield from device_sections(report)
    yield from openmp_section(report)
    yield from totals_sections(report, None if flat else MOST_ROWS)


def totals_sections(report: Report, limit: int | None) -> Section:
    for category in sorted(report["totals"], key=[*_TITLES, *report["totals"]].index):
        if category != "marker_api":  # the regions say more
            yield from _totals(report, category, limit)


def status_sections(status: Report) -> Section:
    for section in (_opening, _warnings, standstill_sections, stack_section):
        yield from section(status)


def command_line(report: Report) -> str:
    return shortened(shlex.join(report["launch"]["command"]) or report["launch"]["key"], 70)


def extent(report: Report) -> str:
    launch = report["launch"]
    ranks = counted(launch["size"], "rank")
    if report["missing_ranks"]:
        ranks = f"{len(report['ranks']):,} of {ranks}"
    nodes = f" on {counted(launch['hosts'], 'node')}" if launch["hosts"] else ""
    return f"{ranks}{nodes}, {duration(report['elapsed_ns'])}"


def _opening(report: Report) -> Section:
    yield paragraph(f"hpcprof: {command_line(report)}", "bold", indent=0)
    yield paragraph(extent(report), indent=0)
    yield heading("Verdict")
    for line in report["verdict"]:
        yield paragraph(line, "bold cyan")


def data_section(report: Report) -> Section:
    recording, matching = report["recording"], report["matching"]
    yield heading("Data")
    line = f"{counted(recording['events'], 'event')}, {recording['dropped'] or 'none'} dropped."
    if recording["recorder_cpu_ns"]:
        each = recording["recorder_cpu_ns"] / len(report["ranks"])
        line += f" The recorder used {duration(each)} of CPU time per rank."
    yield paragraph(line)
    yield paragraph(_clocks(report))
    if "mpi_api" in report["totals"] or "rccl_api" in report["totals"]:
        messages, collectives = counted(matching["messages"], "message"), counted(matching["collectives"], "collective")
        yield paragraph(f"Matched {messages} and {collectives}.")
    yield from _warnings(report)
    if formats := sorted({entry["format"] for entry in report["imported"]}):
        yield paragraph(
            f"Imported from {' and '.join(formats)}. Calls that were not traced count as time outside them."
        )
    elif report["endings"][0]["normal"]:
        yield paragraph("Every recorded rank exited normally.")


def _warnings(report: Report) -> Section:
    for warning in report["warnings"][:_MOST_WARNINGS]:
        yield paragraph(shortened(warning, 600), "yellow")
    yield from rest(len(report["warnings"]) - _MOST_WARNINGS)


def _clocks(report: Report) -> str:
    clocks = report["clocks"]
    if len(clocks) == 1:
        return "All ranks share one clock."
    by_host = not report["imported"] and len({clock["host"] for clock in clocks}) == len(clocks)
    parts = []
    for method, words in CLOCK_METHODS.items():
        if alike := [clock for clock in clocks if clock["method"] == method]:
            nodes = alike[0]["host"] if len(alike) == 1 else counted(len(alike), "node")
            part = f"{nodes if by_host else rank_list(rank for clock in alike for rank in clock['ranks'])} {words}"
            if error := max(clock["error_ns"] or 0 for clock in alike):
                part += f", to {'an assumed ' if method == 'wall' else ''}{duration(error)}"
            drift = max(abs(clock["drift_ppm"] or 0) for clock in alike)
            parts.append(part + (f" (drift {drift:.1f} ppm)" if drift else ""))
    line = f"Clocks: {'; '.join(parts)}."
    if any(clock["method"] == "events" for clock in clocks):
        left = report["matching"]["causality_violations"] + report["matching"]["violations_within_clock_error"]
        line += f" Operations that still end before their peer arrives: {f'{left:,}' if left else 'none'}."
    return line


def time_section(report: Report) -> Section:
    whole = sum(part["total_ns"] for part in report["time"])
    yield heading("Where the time went")
    yield table(
        ("per rank", "share", *SPREAD),
        ((part["label"], percent(part["total_ns"], whole), *spread(part)) for part in report["time"] if part["max_ns"]),
    )


def _findings(report: Report) -> Section:
    if report["findings"]:
        yield heading("Findings")
    for number, finding in enumerate(report["findings"][:_MOST_RANKS], 1):
        cost = f"{duration(finding['cost_ns'])}, {share_of_run(finding['cost_ns'], report)}"
        yield paragraph(f"{number}. {finding['title']} ({cost})", "bold")
        if finding["kind"] == "hang":  # it has a section of its own
            continue
        yield paragraph(finding["evidence"], indent=5)
        look = "" if finding["at_ns"] is None else f" The worst instance is at {duration(finding['at_ns'])}."
        yield paragraph(f"Next: {finding['advice']}{look}", indent=5)
    yield from rest(len(report["findings"]) - _MOST_RANKS)


def late_section(report: Report) -> Section:
    waits = report["waits"]
    if waits["total_ns"]:
        yield heading("Who was late")
        if report["stragglers"]:
            yield table(
                ("rank", "caused wait", "share", "waits for it", "mean lateness"),
                (
                    (
                        f"{entry['rank']} on {entry['host']}" if entry["host"] else str(entry["rank"]),
                        duration(entry["caused_wait_ns"]),
                        percent(entry["caused_wait_ns"], waits["total_ns"]),
                        f"{entry['waits']:,}",
                        duration(entry["mean_lateness_ns"]),
                    )
                    for entry in report["stragglers"][:_MOST_RANKS]
                ),
            )
            yield from rest(len(report["stragglers"]) - _MOST_RANKS)
        else:
            yield paragraph("No rank's mean lateness exceeds the clock error.")
    if waits["by_call"]:
        yield heading("Waits, summed over ranks")
        yield table(
            ("operation", "kind", "waits", "time", "most for rank", "share"),
            (
                (
                    entry["call"],
                    _WAIT_KINDS[entry["kind"]],
                    f"{entry['waits']:,}",
                    duration(entry["wait_ns"]),
                    "-" if entry["late_rank"] is None else str(entry["late_rank"]),
                    "-" if entry["late_rank"] is None else percent(entry["late_rank_wait_ns"], entry["wait_ns"]),
                )
                for entry in waits["by_call"][:MOST_ROWS]
            ),
        )
        yield from rest(len(waits["by_call"]) - MOST_ROWS)
    yield from _wait_sites(report)


def _wait_sites(report: Report) -> Section:
    least = _LEAST_SITE_SHARE * report["recorded_ns"] * len(report["ranks"])
    entries = [
        entry
        for entry in report["waits"]["by_site"]
        if (entry["site"] or entry["region"]) and entry["kind"] != "setup" and entry["wait_ns"] >= least
    ]
    if entries:
        yield heading("Where they waited, summed over ranks")
    for entry in entries[:_MOST_RANKS]:
        region = f", in '{shortened(entry['region'][-1])}'" if entry["region"] else ""
        yield paragraph(f"{duration(entry['wait_ns'])}, {_WAIT_KINDS[entry['kind']]}: {call_and_site(entry)}{region}")
    yield from rest(len(entries) - _MOST_RANKS)


def _totals(report: Report, category: str, limit: int | None) -> Section:
    totals = report["totals"][category]
    entries = totals["by_name"][:limit]
    sized = any(entry.get("bytes") for entry in entries)
    yield heading(f"{_TITLES.get(category, category)}, time per rank")
    yield table(
        ("name", "count", *(["bytes"] if sized else []), *SPREAD),
        (
            (_label(entry), f"{entry['count']:,}", *([size(entry["bytes"])] if sized else []), *spread(entry))
            for entry in entries
        ),
    )
    if hidden := totals["distinct_names"] - len(entries):
        yield paragraph(f"and {counted(hidden, 'more name')}" + ("; --flat lists them" if limit else ""), "dim")


def _label(entry: Report) -> str:
    return entry["name"].removeprefix("void ") or "(no name)"
