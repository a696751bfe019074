"""The report's sections about devices."""

from collections.abc import Iterator

from hpcprof.reduce.findings.devices import slow_kernel
from hpcprof.reduce.wording import counted, duration, percent, rank_list, rate, sentence, size
from hpcprof.report.layout import MOST_ROWS, SPREAD, Report, Section, heading, paragraph, rest, spread, table

_SENSORS = (
    ("clock_mhz", "clock", 1, "MHz"),
    ("power_mw", "power", 1000, "W"),
    ("temperature_c", "temperature", 1, "C"),
)


def device_sections(report: Report) -> Section:
    for section in (_per_rank, _idle, _per_device, _collectives, _copies, _memory, _labelled_memory):
        yield from section(report)


def _per_rank(report: Report) -> Section:
    if report["gpu"]:
        yield heading("Devices")
        shown = (part for part in report["gpu"] if part["max_ns"] or part["part"] == "idle")
        yield table(("per rank", *SPREAD), ((part["label"], *spread(part)) for part in shown))


def _idle(report: Report) -> Section:
    whole = sum(part["total_ns"] for part in report["gpu_idle"])
    parts = [part for part in report["gpu_idle"] if part["total_ns"]]
    if any(part["part"] != "unknown" for part in parts):
        yield heading("Why devices were idle" + (", shared ones apart" if report["shared_devices"] else ""))
        rows = ((part["label"], percent(part["total_ns"], whole), *spread(part)) for part in parts)
        yield table(("per rank", "share", *SPREAD), rows)


def _per_device(report: Report) -> Section:
    devices = report["devices"]
    if not devices:
        return
    yield heading(
        "Each device" if len(devices) <= MOST_ROWS else "The devices with the most and the least compute time"
    )
    shown = devices
    if len(devices) > MOST_ROWS:
        ranked = sorted(devices, key=lambda device: -device["compute_ns"])
        shown = ranked[: MOST_ROWS // 2] + ranked[-MOST_ROWS // 2 :]
    yield table(
        ("rank: device", "span", "compute", "comm", "overlap", "idle"),
        (
            (
                f"{device['rank']}: {device['bus_id'] or device['device']} {device['name']}".rstrip(),
                duration(device["span_ns"]),
                *(percent(device[f"{part}_ns"], device["span_ns"]) for part in ("compute", "comm", "overlap", "idle")),
            )
            for device in shown
        ),
    )
    yield from rest(len(devices) - len(shown))
    if sharing := {device["rank"] for device in devices if device["shared_with"]}:
        yield paragraph(
            f"Devices are shared among {rank_list(sharing)}. One that is idle for a rank may be busy for another."
        )
    if timed := [device for device in report["shared_devices"] if device["span_ns"]]:
        idle, span = (sum(device[key] for device in timed) for key in ("idle_ns", "span_ns"))
        yield paragraph(f"With all their ranks' work, the shared devices were idle for {percent(idle, span)}.")
    if report["slow_devices"] and not any(found["kind"] == "slow_device" for found in report["findings"]):
        yield paragraph(sentence(slow_kernel(report["slow_devices"][0])))
    if readings := list(_sensor_ranges(devices)):
        yield paragraph(f"Sensors: {'; '.join(readings)}.")


def _sensor_ranges(devices: list[Report]) -> Iterator[str]:
    for key, label, scale, unit in _SENSORS:
        if found := [device[key] for device in devices if device[key]]:
            least, most = min(values["min"] for values in found), max(values["max"] for values in found)
            yield f"{label} {least / scale:,.0f} to {most / scale:,.0f} {unit}"


def _collectives(report: Report) -> Section:
    if entries := report["device_collectives"]:
        yield heading("RCCL and NCCL operations by size")
        yield table(
            ("operation", "ranks", "mean size", "calls", "transfer", "bus bandwidth"),
            (
                (
                    entry["call"],
                    str(entry["members"] or "-"),
                    _known_size(entry["bytes"] / entry["calls"]),
                    f"{entry['calls']:,}",
                    duration(entry["transfer_ns"]) if entry["timed"] else "-",
                    _rate(entry["bus_bytes_per_second"]),
                )
                for entry in entries[:MOST_ROWS]
            ),
        )
        yield from rest(len(entries) - MOST_ROWS)


def _copies(report: Report) -> Section:
    if report["copies"]:
        yield heading("Copies by direction, summed over ranks")
        yield table(
            ("direction", "count", "bytes", "mean size", "time", "bandwidth"),
            (
                (
                    entry["direction"].replace("_", " "),
                    f"{entry['count']:,}",
                    _known_size(entry["bytes"]),
                    _known_size(entry["bytes"] / entry["count"]),
                    duration(entry["total_ns"]),
                    _rate(entry["bytes_per_second"]),
                )
                for entry in report["copies"]
            ),
        )


def _memory(report: Report) -> Section:
    if not (peak := report["peak_memory"]):
        return
    yield heading("Device memory")
    least, mean, most = (size(peak[f"{key}_bytes"]) for key in ("min", "mean", "max"))
    yield paragraph(f"Peak on one device: min {least}, mean {mean}, max {most} at rank {peak['max_rank']}.")
    if not (kept := report["unfreed_memory"]):
        return
    if kept["total_bytes"]:
        amount = f"{size(kept['total_bytes'])} in {counted(kept['allocations'], 'allocation')}"
        yield paragraph(f"Never freed: {amount}; the most, {size(kept['max_bytes'])}, on rank {kept['max_rank']}.")
    else:
        yield paragraph("Everything was freed.")


def _labelled_memory(report: Report) -> Section:
    for space in report["labelled_memory"][:MOST_ROWS]:
        yield heading(f"Kokkos memory in {space['space']}")
        rows = [{**space, "name": "all at once"}, *space["labels"][:MOST_ROWS]]
        cells = ((row["name"] or "(no label)", size(row["max_bytes"]), str(row["max_rank"])) for row in rows)
        yield table(("label", "peak", "at rank"), cells)
        yield from rest(len(space["labels"]) - MOST_ROWS)


def _known_size(count: float) -> str:
    """Some profilers' traces have no sizes."""
    return size(count) if count else "-"


def _rate(bytes_per_second: int | None) -> str:
    return rate(bytes_per_second) if bytes_per_second else "-"
