"""Strong or weak scaling over runs of one program, and which part of the time grows.

python analysis/studies/scaling.py strong run-1 run-2 run-4
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from figures import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, pass_on_warnings, run_study

import hpcprof
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {
    "outside": BLUE,
    "device_wait": SKY,
    "device_calls": GREEN,
    "mpi_wait": RED,
    "mpi_transfer": ORANGE,
    "mpi_setup": GREY,
}


@dataclass
class Point:
    ranks: int
    seconds: float
    parts: dict[tuple[str, str], float]  # mean seconds of a rank, by part and label


def measure(directory: Path, region: str | None = None) -> Point:
    report = hpcprof.open(directory).report()
    if any(rank["end_state"] != "exited" or rank["exit_code"] for rank in report["ranks"]):
        raise HpcprofError(f"{directory} has not ended normally, so its time says nothing about scaling")
    pass_on_warnings(directory, report)
    time_ns = report["elapsed_ns"]
    if region is not None:
        regions = report["regions"]["by_name"] if report["regions"] else []
        time_ns = max((entry["inclusive"]["max_ns"] for entry in regions if entry["name"] == region), default=0)
    if not time_ns:
        raise HpcprofError(f"{directory} spent no time" + (f" in a region named {region!r}" if region else ""))
    parts = {(part["part"], part["label"]): part["mean_ns"] / 1e9 for part in report["time"]}
    return Point(report["launch"]["size"], time_ns / 1e9, parts)


def series(directories: Sequence[Path], region: str | None = None) -> list[Point]:
    """By number of ranks. Of repeated runs the fastest counts, since noise only adds time."""
    points = sorted((measure(directory, region) for directory in directories), key=lambda point: -point.seconds)
    fastest = {point.ranks: point for point in points}
    if len(fastest) < 2:
        raise HpcprofError("scaling needs runs with at least two different numbers of ranks")
    return [fastest[ranks] for ranks in sorted(fastest)]


def ideal_seconds(points: Sequence[Point], kind: str) -> list[float]:
    base = points[0]
    return [base.seconds * (base.ranks / point.ranks if kind == "strong" else 1) for point in points]


def efficiencies(points: Sequence[Point], kind: str) -> list[float]:
    return [ideal / point.seconds for ideal, point in zip(ideal_seconds(points, kind), points, strict=True)]


def draw(figure: "Figure", points: Sequence[Point], kind: str, what: str) -> None:
    left, right = figure.subplots(1, 2)
    ranks = [point.ranks for point in points]
    left.plot(ranks, ideal_seconds(points, kind), "--", color="grey", label="ideal")
    left.plot(ranks, [point.seconds for point in points], "o-", color=BLUE, label="measured, with efficiency")
    for point, efficiency in zip(points, efficiencies(points, kind), strict=True):
        place = (point.ranks, point.seconds)
        left.annotate(f"{efficiency:.0%}", place, xytext=(0, 7), textcoords="offset points", ha="center")
    left.set_xscale("log", base=2)
    left.set_xticks(ranks, map(str, ranks))
    left.margins(0.1)
    left.set_ylim(0, 1.15 * max(point.seconds for point in points))
    left.set_title(f"{kind.capitalize()} scaling of {what}", parse_math=False)
    left.set(xlabel="ranks", ylabel="seconds")
    left.legend()

    bottom = np.zeros(len(points))
    for part, label in points[0].parts:
        heights = np.array([point.parts[part, label] * (point.ranks if kind == "strong" else 1) for point in points])
        if heights.any():
            right.bar(
                [str(count) for count in ranks], heights, 0.6, bottom, color=_COLOURS.get(part, PINK), label=label
            )
            bottom = bottom + heights
    unit = "seconds, summed over ranks" if kind == "strong" else "seconds per rank"
    right.set(title="The whole run: level bars are ideal", xlabel="ranks", ylabel=unit)
    figure.legend(*(each[::-1] for each in right.get_legend_handles_labels()), loc="outside right center")


def study(args: argparse.Namespace, figure: "Figure") -> None:
    points = series(args.directories, args.region)
    print(f"{'ranks':>7}{'seconds':>11}{'efficiency':>12}")
    for point, efficiency in zip(points, efficiencies(points, args.kind), strict=True):
        print(f"{point.ranks:>7}{point.seconds:>11.3f}{efficiency:>12.1%}")
    draw(figure, points, args.kind, args.region or "elapsed time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "kind", choices=("strong", "weak"), help="one problem for all runs, or one that grows with them"
    )
    parser.add_argument("directories", metavar="DIR", type=Path, nargs="+")
    parser.add_argument("--region", metavar="NAME", help="time this region on its slowest rank, not the whole run")
    run_study(parser, "scaling.png", study)
