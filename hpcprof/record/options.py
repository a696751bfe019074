"""The options of `hpcprof run`.

The build generates the supervisor's table from this file, so it imports no other package.
The supervisor checks each value, from a flag or from its variable, and passes it on in that variable.
"""

import os
from typing import NamedTuple

from hpcprof.store.schema import CATEGORIES


class Option(NamedTuple):
    name: str
    metavar: str  # empty for a switch, whose variable is 1 or 0
    help: str
    default: str = ""
    pattern: str = ".+"  # a POSIX extended regular expression for the whole value
    expected: str = "a value"
    short_flag: str = ""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "HPCPROF_" + self.name.upper()

    def given(self) -> str:
        return (os.environ.get(self.variable) if _chosen is None else _chosen.get(self)) or ""

    def value(self) -> str:
        return self.given() or self.default


_chosen: dict[Option, str] | None = None


def choose(values: dict[Option, str] | None) -> None:
    """In place of the variables, for a recorder in a process whose environment is not its own. None ends that."""
    global _chosen
    _chosen = values


def inside_application() -> bool:
    return _chosen is not None


OUTPUT = Option("output", "DIR", "where the rank files go (default: hpcprof-<launch>)", short_flag="-o")
CLOCK = Option(
    "clock",
    "samples|events|wall",
    "align nodes by exchanging UDP samples; or open no port, and rely on the job's messages or on wall clocks",
    default="samples",
    pattern="samples|events|wall",
    expected="samples, events or wall",
)
CLOCK_INTERFACE = Option("clock_interface", "NAME", "the network interface for clock samples (default: the fastest)")
TIMER = Option(
    "timer",
    "auto|counter|system",
    "read the CPU's counter, or call clock_gettime; auto takes the counter where the kernel does",
    default="auto",
    pattern="auto|counter|system",
    expected="auto, counter or system",
)
RING_SIZE = Option(
    "ring_size",
    "SIZE",
    "shared memory for each thread that records, rounded up to a power of two from 256K to 1024M",
    default="2M",
    pattern="[1-9][0-9]{0,6}[kKmM]",
    expected="a size such as 512K or 8M",
)

LEVEL = Option(
    "level",
    "0|1|2|3",
    "0: kernels and communication; 1: also copies, allocations, markers, OpenMP regions and the calls that "
    "launch or wait; "
    "2: also every runtime call, and each OpenMP thread's work and waits; 3: also the rest",
    default="1",
    pattern="[0-3]",
    expected="0, 1, 2 or 3",
)
_ANY_CATEGORY = f"({'|'.join(CATEGORIES)})"
TRACE = Option(
    "trace",
    "CATEGORY,...",
    f"record these categories only, and all of each unless --level is given too: {', '.join(CATEGORIES)}",
    pattern=f"{_ANY_CATEGORY}(,{_ANY_CATEGORY})*",
    expected=f"a list, with commas, out of {', '.join(CATEGORIES)}",
)
_CHANNEL = "([-+][^,]+|[^-+,][^,]*)"
CHANNELS = Option(
    "channels",
    "[+|-]NAME,...",
    "channels of regions, NVTX domains among them: NAME records only those named, -NAME leaves one out, and +NAME "
    "keeps one that the program switches off; the unnamed one is 'default'",
    pattern=f"{_CHANNEL}(,{_CHANNEL})*",
    expected="a list of channels such as solver,io or -debug",
)

_TIME = {"pattern": r"[0-9]{1,9}(\.[0-9]+)?(ms|s|m|h)?", "expected": "a time such as 90, 500ms, 1.5s, 10m or 2h"}
_NUMBERS = "[0-9]{1,9}(-[0-9]{1,9})?"
_NUMBER_LIST = {"pattern": f"{_NUMBERS}(,{_NUMBERS})*", "expected": "a list such as 0-3,7"}
_SWITCH = {"pattern": "[01]", "expected": "1 or 0"}

DELAY = Option("delay", "TIME", "start recording this long after the program starts", **_TIME)
DURATION = Option("duration", "TIME", "stop recording after this long; the program runs on", **_TIME)
RANKS = Option("ranks", "LIST", "record these ranks only, as in 0-3,7", **_NUMBER_LIST)
REGION = Option("region", "NAME", "record only while a region of this name is open")
INSTANCES = Option("instances", "LIST", "which of that region's instances, counted from 1", **_NUMBER_LIST)
START_PAUSED = Option("start_paused", "", "record nothing until the program resumes recording", **_SWITCH)
IGNORE_PAUSES = Option("ignore_pauses", "", "go on recording where the program asks for a pause", **_SWITCH)

MAX_SIZE = Option(
    "max_size",
    "SIZE",
    "the bound on each rank file, 2M at least, or 0 for none; later events are kept as a summary",
    default="256M",
    pattern="0|[1-9][0-9]{0,6}[mMgG]",
    expected="a size such as 100M or 2G, or 0",
)
SUMMARY = Option(
    "summary", "", "keep totals, a row per second, the longest stalls and the end, not every event", **_SWITCH
)
STACKS_AFTER = Option(
    "stacks_after",
    "TIME",
    "save the stacks of a rank that has made no progress for this long, or 0 for never",
    default="30s",
    **_TIME,
)

_PART_OF_A_RUN = (DELAY, DURATION, RANKS, REGION, INSTANCES, START_PAUSED, IGNORE_PAUSES)
OPTIONS = (
    OUTPUT,
    LEVEL,
    TRACE,
    CHANNELS,
    *_PART_OF_A_RUN,
    MAX_SIZE,
    SUMMARY,
    STACKS_AFTER,
    CLOCK,
    CLOCK_INTERFACE,
    TIMER,
    RING_SIZE,
)

# A first argument that is one of these is a command, with a module in hpcprof.cli. Any other is a program to record.
COMMANDS = ("merge", "report", "diff", "status", "import", "export", "doctor", "include")


def level_in_force() -> str:
    return LEVEL.given() or ("3" if TRACE.given() else LEVEL.default)


def size_in_bytes(text: str) -> int:
    """Of a value that MAX_SIZE allows."""
    return int(text.rstrip("mMgG")) << (30 if text[-1] in "gG" else 20)


def time_in_ns(text: str) -> int:
    """Of a value that a TIME option allows."""
    number = text.rstrip("msh")
    return round(float(number) * {"ms": 1e6, "": 1e9, "s": 1e9, "m": 60e9, "h": 3600e9}[text[len(number) :]])
