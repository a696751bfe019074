"""The analyses, each of which adds its keys to the report. A new one is a file here and a line in the table."""

from collections.abc import Callable
from dataclasses import dataclass

from hpcprof.reduce import findings, notes
from hpcprof.reduce.analyses import (
    communication,
    critical_path,
    damage,
    device_collectives,
    efficiency,
    gpu,
    gpu_idle,
    hang,
    imports,
    kernel_speeds,
    labelled_memory,
    memory,
    memory_growth,
    openmp,
    origins,
    ranks,
    regions,
    shared_devices,
    stacks,
    steps,
    stops,
    stragglers,
    summary,
    time_split,
    totals,
    trust,
    verdict,
    wait_sites,
)
from hpcprof.reduce.region_scan import RegionScan
from hpcprof.reduce.results import Report, Results
from hpcprof.reduce.scan import ScanType
from hpcprof.reduce.standstill.position import PositionScan
from hpcprof.reduce.step_scan import StepScan
from hpcprof.reduce.timeline import memory_over_time, overview


@dataclass(frozen=True)
class Analysis:
    describe: Callable[[Results, Report], None]  # may read what the analyses above it wrote
    scan: ScanType | None = None  # its part of the pass over each rank file
    needs_regions: bool = False  # that part is left out in a job without markers


ANALYSES = (
    Analysis(ranks.describe, ranks.RankScan),
    Analysis(imports.describe),
    Analysis(stops.describe),
    Analysis(time_split.describe, time_split.TimeScan),
    Analysis(gpu.describe, gpu.GpuScan),
    Analysis(shared_devices.describe),
    Analysis(gpu_idle.describe, gpu_idle.IdleScan),
    Analysis(kernel_speeds.describe, kernel_speeds.KernelSpeedScan),
    Analysis(memory_growth.describe, memory_growth.GrowthScan),
    Analysis(device_collectives.describe, device_collectives.DeviceCollectiveScan),
    Analysis(efficiency.describe),
    Analysis(steps.describe, StepScan),
    Analysis(communication.describe_exposure, communication.ExposureScan),
    Analysis(communication.describe_traffic),
    Analysis(totals.describe, totals.TotalsScan),
    Analysis(memory.describe, memory.MemoryScan),
    Analysis(labelled_memory.describe, labelled_memory.LabelledMemoryScan),
    Analysis(regions.describe, RegionScan, needs_regions=True),
    Analysis(openmp.describe, openmp.OpenmpScan),
    Analysis(stragglers.describe),
    Analysis(critical_path.describe),
    Analysis(wait_sites.describe, wait_sites.HostWaitScan),
    Analysis(origins.describe),
    Analysis(hang.describe, PositionScan),
    Analysis(stacks.describe),
    Analysis(summary.describe, summary.SummaryScan),
    Analysis(overview.describe, overview.OverviewScan),
    Analysis(memory_over_time.describe, memory_over_time.MemoryOverTimeScan),
    Analysis(trust.describe),
    Analysis(damage.describe, damage.DamageScan),  # the last that has a scan
    Analysis(stops.add_warnings),
    Analysis(notes.describe),
    Analysis(findings.describe),
    Analysis(verdict.describe),
)
