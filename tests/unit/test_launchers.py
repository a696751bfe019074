import pytest

from hpcprof.record.description import format_cpus
from hpcprof.record.launchers import overrule, place_process, place_task
from hpcprof.record.variables import REPORTED


def variables(text):
    pairs = dict(word.split("=") for word in text.split())
    assert set(pairs) <= set(REPORTED)  # or a process would not report it
    return pairs


def srun(rank=5, step=2, more=""):
    return variables(
        f"SLURM_JOB_ID=77 SLURM_STEP_ID={step} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=8 SLURM_STEP_NUM_NODES=2 {more}"
    )


INNER = {
    "openmpi": "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_NAMESPACE={}",
    "pals": "PALS_RANKID={0} PMI_RANK={0} PMI_SIZE=8 PALS_LOCAL_SIZE=4 PALS_APID={1}",
    "flux": "FLUX_TASK_RANK={} FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2 FLUX_JOB_ID={}",
    "torchrun": "RANK={} WORLD_SIZE=8 LOCAL_WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT={}",
}


def test_srun():
    placement = place_task(srun(more="PMI_RANK=5 PMI_SIZE=8 PMIX_RANK=5 PMIX_NAMESPACE=x"))
    assert (placement.launcher, placement.run, placement.rank, placement.size) == ("slurm", "77.2", 5, 8)
    assert placement.may_span_nodes
    assert not place_task(srun(more="SLURM_STEP_NUM_NODES=1")).may_span_nodes
    assert place_task(srun(more="SLURM_RESTART_COUNT=1")).run == "77r1.2"


@pytest.mark.parametrize("name", INNER)
def test_the_innermost_launcher_decides(name):
    def place(rank, launch, step):
        return place_task(srun(rank=0, step=step, more=INNER[name].format(rank, launch)))

    here, other_node, later = place(3, 1, step=0), place(6, 1, step=1), place(3, 2, step=0)
    assert (here.launcher, here.rank, other_node.rank, here.size, here.may_span_nodes) == (name, 3, 6, 8, True)
    assert here.run == other_node.run != later.run


@pytest.mark.parametrize(
    "text", ["", "SLURM_JOB_ID=77 SLURM_PROCID=0", "RANK=3 WORLD_SIZE=4", "OMPI_COMM_WORLD_RANK=x"]
)
def test_without_a_launcher_it_is_rank_0(text):
    placement = place_task(variables(text))
    assert (placement.launcher, placement.rank, placement.size, placement.may_span_nodes) == ("none", 0, 1, False)


def test_a_key_cannot_leave_its_folder():
    assert "/" not in place_task(srun(step="../../x")).run


def test_children_share_the_tasks_rank_unless_it_launched_them():
    task = place_task(srun())
    assert place_process(srun(), srun(), task) == place_process({}, srun(), task) == task
    assert place_process(srun(more=INNER["torchrun"].format(2, 0)), srun(), task).rank == 2


def test_a_world_of_one_does_not_overrule():
    task = place_task(srun())
    assert (overrule(task, srun(), 0, 1).rank, overrule(task, srun(), 1, 8).rank) == (5, 1)


def test_cpu_lists():
    assert format_cpus({8, 0, 1, 2, 3, 10, 11}) == "0-3,8,10-11"
