"""What the doctor says about one thing."""

from enum import Enum
from typing import NamedTuple


class State(Enum):
    OK = "ok"
    ABSENT = "absent"  # not on this node, so nothing is missed
    WARNING = "warning"  # the events are recorded, or could not be tried
    PROBLEM = "problem"  # it is here, and would not be recorded


class Finding(NamedTuple):
    state: State
    found: str
    advice: str = ""
