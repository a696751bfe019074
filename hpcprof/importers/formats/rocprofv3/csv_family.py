"""What one CSV file must learn from the others of its process: those beside it with the same prefix.

A file of kernels or copies names neither its process nor its GPUs.
"""

import contextlib
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hpcprof.errors import TraceError
from hpcprof.importers.formats.rocprofv3 import results_json, rocpd
from hpcprof.importers.formats.rocprofv3.csv_text import Batch, Table, find_header
from hpcprof.importers.formats.rocprofv3.events import Gpu, bus_id, free_pid
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

_APIS = ("rccl_api", "hip_api", "hsa_api", "marker_api", "rocdecode_api", "rocjpeg_api", "regions")
_SUFFIX = re.compile(rf"_?(?:{'|'.join(_APIS)}|kernel|memory_copy|memory_allocation)_trace\.csv(?:\.gz)?$", re.I)
_AGENT = re.compile(r"(agent|gpu|cpu)?\s*([0-9]{1,9})(?:\.0+)?", re.I)


class Family:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.name, found = _SUFFIX.subn("", source.path.name)
        self._prefix = (self.name and f"{self.name}_") if found else None

    @cached_property
    def host(self) -> str:
        return self._in_results[1]

    @cached_property
    def pid(self) -> int:
        """0 if it is not known."""
        pids = set()
        for api in _APIS:
            for batch in self.calls(api):
                with contextlib.suppress(TraceError):
                    named = np.array([bool(name) for name in batch.words("Function")])
                    pids |= set(batch.numbers("Process_Id")[named].tolist())
                break
        if len(pids) == 1:
            return int(pids.pop())
        return self._in_results[0] or (int(self.name) if re.fullmatch("[0-9]{1,7}", self.name) else 0)

    def pid_of(self, guid: str, pid: int) -> int:
        """`rocpd convert` puts many processes in one file, and tells them apart by their Guid."""
        if guid not in self._pids:
            self._pids[guid] = free_pid(pid or zlib.crc32(guid.encode()) >> 2 | 1 << 30, set(self._pids.values()))
        return self._pids[guid]

    def gpu_of(self, guid: str, agent: str) -> Gpu | None:
        if not (found := _AGENT.fullmatch(agent)):
            if agent:
                raise self._source.error("", f"{agent[:40]!r} is not an agent")
            return None
        word, number = (found[1] or "").lower(), int(found[2])
        if word == "cpu":
            return None
        if not (agents := self._agents.get(guid)):  # the first agent is always a CPU
            return Gpu(number, f"AMD GPU ({agent})") if number or word == "gpu" else None
        # "Agent 4" is a logical node unless --agent-index said otherwise. Releases that write a bare 4 mean a node.
        ways = {"gpu": ["gpu"], "agent": ["logical", "node"], "": ["node", "logical"]}[word]
        for way in ways:
            if (way, number) in agents:
                return agents[way, number]
        raise self._source.error("", f"{agent} is not in {self._prefix}agent_info.csv, which must be of another run")

    def calls(self, api: str) -> Iterator[Batch]:
        return self._batches(f"{api}_trace.csv", "function")

    @cached_property
    def _pids(self) -> dict[str, int]:
        pids: dict[str, int] = {}
        taken: set[int] = set()
        with contextlib.suppress(TraceError):
            for batch in (batch for api in _APIS for batch in self.calls(api)):
                for guid, pid in dict(
                    zip(batch.words("Guid"), batch.numbers("Process_Id").tolist(), strict=True)
                ).items():
                    if guid not in pids:
                        pids[guid] = free_pid(pid, taken)
        return pids

    @cached_property
    def _agents(self) -> dict[str, dict[tuple[str, int], Gpu | None]]:
        """By Guid, and then by each way of numbering them."""
        by_guid: dict[str, dict[tuple[str, int], Gpu | None]] = {}
        gpus: Counter[str] = Counter()
        for batch in self._batches("agent_info.csv", "agenttype"):
            numbers = (batch.numbers(name).tolist() for name in ("Node_Id", "Logical_Node_Id", "Domain", "Location_Id"))
            texts = (batch.words(name) for name in ("Guid", "Agent_Type", "Product_Name", "Name"))
            for node, logical, domain, location, guid, kind, *names in sorted(zip(*numbers, *texts, strict=True)):
                agents = by_guid.setdefault(guid, {})
                gpu = Gpu(gpus[guid], names[0] or names[1], bus_id(domain, location)) if kind == "GPU" else None
                agents["node", node] = agents["logical", logical] = gpu
                if gpu:
                    agents["gpu", gpu.number] = gpu
                    gpus[guid] += 1
        return by_guid

    @cached_property
    def _in_results(self) -> tuple[int, str]:
        """The same process in another format must be known as such, or it would become a second rank."""
        for suffix, identity in (("results.db", rocpd.identity), ("results.json", results_json.identity)):
            with contextlib.suppress(TraceError, OSError):
                if (source := self._beside(suffix)) and (found := identity(source)):
                    return found
        return 0, ""

    def _beside(self, suffix: str) -> Source | None:
        if self._prefix is not None:
            for name in (f"{self._prefix}{suffix}", f"{self._prefix}{suffix}.gz"):
                if (path := self._source.path.with_name(name)).is_file():
                    return Source(path, self._source.scratch)
        return None

    def _batches(self, suffix: str, column: str) -> Iterator[Batch]:
        """As far as that file can be read. Its flaws are told when it is imported itself."""
        with contextlib.suppress(TraceError, OSError):
            if (source := self._beside(suffix)) and (header := find_header(source, lambda keys: column in keys)):
                yield from Table(source, Trace(source, ""), header).batches()
