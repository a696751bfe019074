"""NVML and AMD SMI. No GPU is opened."""

from collections.abc import Iterator

from hpcprof.doctor.finding import Finding, State
from hpcprof.doctor.node import Node, TrialFailed
from hpcprof.record.sensors.library import MAKERS


def examine(node: Node) -> Iterator[Finding]:
    absent = []
    for name, maker in MAKERS.items():
        try:
            if version := node.ask(version_of, name):
                yield Finding(State.OK, f"{maker.title} {version}")
            else:
                absent.append(maker.title)
        except TrialFailed as error:
            advice = f"Only clock, power and temperature are lost. See whether {name}-smi works."
            yield Finding(State.WARNING, f"{maker.title} does not start: {error}", advice)
    if len(absent) == len(MAKERS):
        yield Finding(State.ABSENT, f"No {' or '.join(absent)}, so no clock, power or temperature.")


def version_of(maker: str) -> str | None:
    library = MAKERS[maker].load()
    return library.version() if library else None
