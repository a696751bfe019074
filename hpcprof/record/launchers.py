"""Which rank of which launch a process is, from its environment."""

import os
import re
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

Environment = Mapping[str, str]

_NUMBER = r"[0-9]{1,9}"


class Placement(NamedTuple):
    launcher: str
    run: str  # the same on every rank of a launch, and fit to name a folder
    rank: int
    size: int  # 0: not known
    local_size: int  # ranks on this node; 0: not known

    @property
    def may_span_nodes(self) -> bool:
        return self.size != 1 and not 0 < self.size == self.local_size


class _Launcher(NamedTuple):
    name: str
    marker: str  # set by this launcher alone
    rank: tuple[str, ...]
    key: tuple[str, ...]
    size: str = ""
    local_size: str = ""
    nodes: str = ""


# Innermost first: under mpirun inside sbatch, Slurm's variables describe mpirun's daemons and not the ranks.
_LAUNCHERS = (
    _Launcher(
        "torchrun",
        "TORCHELASTIC_RUN_ID",
        rank=("RANK",),
        key=("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
        size="WORLD_SIZE",
        local_size="LOCAL_WORLD_SIZE",
    ),
    _Launcher(
        "openmpi",
        "OMPI_COMM_WORLD_RANK",
        rank=("OMPI_COMM_WORLD_RANK",),
        key=("PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"),
        size="OMPI_COMM_WORLD_SIZE",
        local_size="OMPI_COMM_WORLD_LOCAL_SIZE",
    ),
    _Launcher("pals", "PALS_APID", ("PALS_RANKID",), ("PALS_APID",), "PMI_SIZE", "PALS_LOCAL_SIZE"),
    _Launcher("hydra", "MPI_LOCALNRANKS", ("PMI_RANK", "PMI_ID"), (), "PMI_SIZE", "MPI_LOCALNRANKS"),
    _Launcher("flux", "FLUX_JOB_ID", ("FLUX_TASK_RANK",), ("FLUX_JOB_ID",), "FLUX_JOB_SIZE", nodes="FLUX_JOB_NNODES"),
    _Launcher(
        "slurm",
        "SLURM_STEP_ID",
        ("SLURM_PROCID",),
        ("SLURM_STEP_ID",),
        "SLURM_STEP_NUM_TASKS",
        "",
        "SLURM_STEP_NUM_NODES",
    ),
    _Launcher("pmix", "PMIX_NAMESPACE", ("PMIX_RANK",), ("PMIX_NAMESPACE",)),
)


def place_task(environment: Environment) -> Placement:
    """For the task that the launcher started: the caller, or its parent."""
    placement = _detect(environment, hydra_key=_hydra_control_port(os.getppid()))
    if placement and (placement.size != 1 or placement.launcher == "slurm"):
        return placement
    # One rank need agree with nobody, so its key can be one that no other launch has.
    unique = f"{time.strftime('%Y%m%d-%H%M%S')}-{_digest(os.uname().nodename, str(os.getpid()))}"
    return Placement(placement.launcher if placement else "none", _with_job(environment, unique), 0, 1, 1)


def place_process(
    environment: Environment, task_environment: Environment, task: Placement, pmi_server: int = 0
) -> Placement:
    """For a process under the task. It has a rank of its own if the task runs a launcher: `hpcprof mpirun ...`."""
    hydra_key = f"{task.run} {task.rank} {pmi_server}"
    found, inherited = _detect(environment, hydra_key), _detect(task_environment, hydra_key)
    if found is None or found == inherited or (found.launcher == "pmix" and inherited is None):
        return task  # the last: Open MPI sets PMIx's variables itself in a program that has no launcher
    return found


def overrule(placement: Placement, environment: Environment, rank: int, size: int) -> Placement:
    """The placement of a process that is `rank` in an MPI_COMM_WORLD of `size`."""
    if size == 1:
        return placement  # tasks that each have a world of their own are still the launcher's ranks
    if placement.size == 1:  # a launcher that we do not know. The reader tells such launches apart by their times.
        return Placement("unknown", _with_job(environment, f"mpi-{size}"), rank, size, 0)
    return placement._replace(rank=rank, size=size)


def ranks_on_node(launcher: str, environment: Environment) -> int:
    """How many ranks that launcher started beside one with this environment, itself included. 0: not known."""
    count = next((environment.get(known.local_size, "") for known in _LAUNCHERS if known.name == launcher), "")
    return int(count) if re.fullmatch(_NUMBER, count) else 0


def _detect(environment: Environment, hydra_key: str) -> Placement | None:
    def number(name: str) -> int | None:
        return int(environment[name]) if re.fullmatch(_NUMBER, environment.get(name, "")) else None

    for launcher in _LAUNCHERS:
        ranks = [rank for rank in map(number, launcher.rank) if rank is not None]
        if launcher.marker not in environment or not ranks:
            continue
        parts = [environment.get(name, "") for name in launcher.key] or [hydra_key]
        key = parts[0] if launcher.name == "slurm" else f"{launcher.name}-{_digest(*parts)}"
        size = number(launcher.size) or 0
        local_size = size if number(launcher.nodes) == 1 else number(launcher.local_size) or 0
        return Placement(launcher.name, _with_job(environment, key), ranks[0], size, local_size)
    return None


def _with_job(environment: Environment, key: str) -> str:
    job = environment.get("SLURM_JOB_ID", "")
    if job and environment.get("SLURM_RESTART_COUNT", "0") != "0":
        job += "r" + environment["SLURM_RESTART_COUNT"]
    return re.sub(r"[^\w.-]", "_", f"{job}.{key}" if job else key)


def _digest(*parts: str) -> str:
    return f"{zlib.crc32(os.fsencode(' '.join(parts))):08x}"


def _hydra_control_port(pid: int) -> str:
    """Hydra puts no id of the launch in the environment, but its proxy on every node was given mpiexec's address."""
    try:
        while pid > 1:
            arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if b"pmi_proxy" in arguments[0] and b"--control-port" in arguments[:-1]:
                return os.fsdecode(arguments[arguments.index(b"--control-port") + 1])
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return ""
