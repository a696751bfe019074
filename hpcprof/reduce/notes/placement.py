"""Notes on how the job was launched: its cores, its GPUs and its settings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from hpcprof.record.variables import COMMUNICATION
from hpcprof.reduce.notes.note import elsewhere, note
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, percent, rank_list, shortened
from hpcprof.store.info import RankInfo

_VISIBLE = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")  # each selects among the last's
_MOST_SHOWN = 3


def find(report: Report, infos: list[RankInfo]) -> Iterator[Report]:
    nodes = defaultdict(list)
    for info in infos:
        nodes[info.host].append(info)
    yield from _shared_cores(nodes)
    yield from _shared_gpus(report, infos)
    yield from _unused_gpus(report, nodes)
    yield from _far_gpus(report, infos)
    yield from _settings(infos)


@lru_cache(maxsize=4096)
def _cpus(text: str) -> frozenset[int]:
    """Of a list such as "0-3,8". Empty for anything else."""
    if not re.fullmatch(r"[0-9]{1,5}(-[0-9]{1,5})?(,[0-9]{1,5}(-[0-9]{1,5})?)*", text):
        return frozenset()
    runs = (item.split("-") for item in text.split(","))
    return frozenset(cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1))


def _shared_cores(nodes: dict[str, list[RankInfo]]) -> Iterator[Report]:
    """Bindings may overlap, as those of unbound ranks do. The fault is a set of CPUs that confines too many ranks."""
    crowded = []
    for host, infos in nodes.items():
        bound = defaultdict(list)
        for info in infos:
            if _cpus(info.cpus):
                bound[info.cpus].append(info.rank)
        for cpus in bound:
            inside = [rank for other, ranks in bound.items() if _cpus(other) <= _cpus(cpus) for rank in ranks]
            if len(inside) > len(_cpus(cpus)):
                crowded.append((host, cpus, inside))
    if crowded:
        host, cpus, inside = max(crowded, key=lambda entry: len(entry[2]) / len(_cpus(entry[1])))
        affected = {rank for *_, ranks in crowded for rank in ranks}
        evidence = [
            f"on {host}, {rank_list(inside)} can run only on {counted(len(_cpus(cpus)), 'CPU')} ({shortened(cpus)})",
            *elsewhere(len(affected) - len(inside), "rank"),
        ]
        advice = "Give each rank a core of its own, as with srun --cpu-bind=cores, or start fewer ranks on a node."
        yield note("shared_cores", "Ranks take turns on the same cores", affected, evidence, advice)


def _visible(info: RankInfo) -> set[str]:
    listed = next((info.environment[name] for name in _VISIBLE if name in info.environment), "")
    return {word.strip() for word in listed.split(",")} - {"", "-1"}


def _is_partitioned(info: RankInfo) -> bool:
    """The instances of one GPU have its bus id."""
    return any(word.startswith("MIG-") for word in _visible(info))


def _shared_gpus(report: Report, infos: list[RankInfo]) -> Iterator[Report]:
    partitioned = {info.rank for info in infos if _is_partitioned(info)}
    if shared := [device for device in report["shared_devices"] if not partitioned.issuperset(device["ranks"])]:
        worst = max(shared, key=lambda device: len(device["ranks"]))
        idle = (
            f", which was idle for {percent(worst['idle_ns'], worst['span_ns'])} of its span"
            if worst["span_ns"]
            else ""
        )
        evidence = [
            f"on {worst['host']}, {rank_list(worst['ranks'])} use {worst['bus_id']}{idle}",
            *elsewhere(len(shared) - 1, "GPU"),
        ]
        advice = "Unless that is meant, choose each rank's GPU by its local rank, or use srun --gpus-per-task=1."
        ranks = (rank for device in shared for rank in device["ranks"])
        yield note("shared_gpu", "Ranks share a GPU", ranks, evidence, advice)


def _unused_gpus(report: Report, nodes: dict[str, list[RankInfo]]) -> Iterator[Report]:
    """A node's other GPUs may be another job's. They count if this job was given them, or is short of GPUs."""
    in_part = (rank["paused_ns"] or rank["summarised_by"] or rank["end_state"] != "exited" for rank in report["ranks"])
    if report["missing_ranks"] or report["damaged_files"] or report["recording"]["dropped"] or any(in_part):
        return
    used = defaultdict(set)
    for device in report["devices"]:
        used[device["host"]].add(device["bus_id"])
    short = {device["host"] for device in report["shared_devices"]}
    found = []
    for host, infos in nodes.items():
        models = {gpu.get("bus_id", ""): gpu.get("model") for gpu in infos[0].node_gpus}
        if not used[host] or not used[host] <= set(models) or any(map(_is_partitioned, infos)):
            continue
        in_use = {models[bus_id] for bus_id in used[host]}
        spare = [bus_id for bus_id, model in models.items() if model in in_use and bus_id not in used[host]]
        given = len(set().union(*map(_visible, infos)))
        if spare and given > len(used[host]):
            found.append(
                (host, f"{len(used[host])} of the {min(given, len(used[host]) + len(spare))} GPUs given to it")
            )
        elif spare and host in short:
            found.append((host, f"{len(used[host])} of the node's {len(used[host]) + len(spare)} GPUs"))
    if found:
        evidence = [f"on {found[0][0]}, the job ran work on {found[0][1]}", *elsewhere(len(found) - 1, "node")]
        advice = "Start a rank for each GPU and let each choose its own, or ask for only as many GPUs as the job uses."
        yield note(
            "unused_gpus", "GPUs are unused", (info.rank for host, _ in found for info in nodes[host]), evidence, advice
        )


def _far_gpus(report: Report, infos: list[RankInfo]) -> Iterator[Report]:
    """A rank's memory is where its cores are, unless it was placed by hand. One that drives a near GPU too is fine."""
    used = defaultdict(set)
    for device in report["devices"]:
        used[device["rank"]].add(device["bus_id"])
    far = []
    for info in infos:
        own = [gpu for gpu in info.node_gpus if gpu.get("bus_id", "") in used[info.rank]]
        placed = all(gpu.get("numa_node", "").isdecimal() and _cpus(gpu.get("cpus", "")) for gpu in own)
        cpus = _cpus(info.cpus)
        if own and placed and cpus and all(cpus.isdisjoint(_cpus(gpu["cpus"])) for gpu in own):
            far.append((info, own[0]))
    if far:
        info, gpu = far[0]
        evidence = [
            f"rank {info.rank} is bound to CPUs {shortened(info.cpus)}, but its GPU {gpu.get('bus_id')} is on "
            f"NUMA node {gpu['numa_node']}, with CPUs {shortened(gpu['cpus'])}",
            *elsewhere(len(far) - 1, "rank"),
        ]
        advice = "Bind each rank to the cores near its GPU, or use srun --gpu-bind=closest."
        yield note("far_gpu", "GPUs are far from their ranks' memory", (info.rank for info, _ in far), evidence, advice)


def _settings(infos: list[RankInfo]) -> Iterator[Report]:
    evidence, unusual = [], set[int]()
    for name in COMMUNICATION:
        by_value = defaultdict(list)
        for info in infos:
            by_value[info.environment.get(name)].append(info.rank)
        if len(by_value) > 1:
            groups = sorted(by_value.items(), key=lambda group: -len(group[1]))
            unusual.update(rank for _, ranks in groups[1:] for rank in ranks)
            values = (
                f"{'unset' if value is None else repr(shortened(value, 30))} on {rank_list(ranks)}"
                for value, ranks in groups[:_MOST_SHOWN]
            )
            evidence.append(f"{name} is {'; '.join(values)}{'; and so on' * (len(groups) > _MOST_SHOWN)}")
    if evidence:
        more = len(evidence) - _MOST_SHOWN
        evidence[_MOST_SHOWN:] = [f"{counted(more, 'more variable')} too"] * (more > 0)
        advice = "Set them in the job script, and check that the launcher passes them to every node, as mpirun -x does."
        yield note("settings_differ", "Communication settings differ between ranks", unusual, evidence, advice)
