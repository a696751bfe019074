"""What the three stages hand to the analyses."""

from dataclasses import dataclass, field
from typing import Any

from hpcprof.reduce.critical_path.shares import Shares
from hpcprof.reduce.endpoints import Mailed
from hpcprof.reduce.job import Job
from hpcprof.reduce.matching import Matching
from hpcprof.reduce.origins import Origins
from hpcprof.reduce.scan import Summaries
from hpcprof.reduce.timeline.grid import Grid
from hpcprof.reduce.traffic import Layout
from hpcprof.reduce.waits import Waits

Report = dict[str, Any]  # report.json, or one of the objects inside it


@dataclass
class Results:
    job: Job
    summaries: Summaries
    mailed: Mailed
    matching: Matching
    waits: Waits
    grid: Grid
    layout: Layout
    channels: frozenset[str] | None = None  # those selected for the regions; None: all
    path: Shares | None = None  # None: there is none to trace
    origins: Origins = field(default_factory=Origins)
