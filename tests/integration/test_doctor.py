"""`hpcprof doctor`, on this node's real libraries and on broken ones."""

import re
from importlib.metadata import version

import pytest
from support import cuda, rocm, sensor_doubles
from support.programs import BIN, HPCPROF, ROOT, build, missing, need, run

from hpcprof.doctor import libraries
from hpcprof.doctor.finding import State
from hpcprof.doctor.node import Node, TrialFailed
from hpcprof.doctor.sources import SOURCES, collectives, launcher, mpi, opencl, recording, sensors
from hpcprof.doctor.sources import cuda as sources_cuda
from hpcprof.doctor.sources import rocm as sources_rocm

LIBRARY = ("-shared", "-fPIC")
BROKEN = sensor_doubles.DOUBLES / "broken_library.c"


def doctor(folder, *arguments, status=0, **variables):
    """Each source's text, without its line breaks."""
    output = run(HPCPROF, "doctor", *arguments, cwd=folder, env=variables, status=status).stdout
    assert max(map(len, output.splitlines())) <= 80 and "\x1b" not in output
    table, verdict = output.split("\n\n")
    blocks = re.split(r"\n(?=\S)", table)
    return {block[:13].strip(): " ".join(block[13:].split()) for block in blocks} | {"verdict": verdict.strip()}


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path, 60)


def test_a_sound_node(tmp_path):
    need("mpicc.openmpi"), need("srun")
    found = doctor(tmp_path, "-o", "not/yet", HPCPROF_TRACE="mpi_api", HPCPROF_TIMER="system", FORCE_COLOR="1")
    assert list(found) == [*SOURCES, "verdict"]
    assert "ok 100,000 of 100,000 events came through a ring of 2M. ok The system timer agrees" in found["hpcprof"]
    assert f"ok MPICH {version('mpich').partition('.post')[0]}, MPICH ABI" in found["MPI"]
    assert ", standard ABI" in found["MPI"] and ", Open MPI ABI" in found["MPI"]
    assert re.search(r"ok slurm\S* \d+\.\d+", found["launcher"])
    assert "ok Portable Computing Language, OpenCL " in found["OpenCL"]
    assert found["verdict"] == "No problems."
    assert list(tmp_path.iterdir()) == []


def test_a_troubled_node(tmp_path):
    (tmp_path / "file").touch()
    build(tmp_path / "libmpi.so.77", "foreign_mpi.c", *LIBRARY)
    for name in ("libcuda.so.1", "libamdhip64.so.7", "libnccl.so.2", "libOpenCL.so.1", "libnvidia-ml.so.1"):
        build(tmp_path / name, BROKEN, *LIBRARY)
    tools = {"NVTX_INJECTION64_PATH": "/[red]\x1b.so", "HSA_TOOLS_LIB": "other.so", "CUDA_LAUNCH_BLOCKING": 1}
    found = doctor(tmp_path, "-o", "file/out", status=1, LD_LIBRARY_PATH=tmp_path, HIP_LAUNCH_BLOCKING=0, **tools)
    assert "problem Cannot write to" in found["hpcprof"]
    assert "problem Homemade MPI 1.0 has an ABI that hpcprof does not know" in found["MPI"]
    for source in ("CUDA", "ROCm", "NCCL, RCCL", "OpenCL", "sensors"):
        assert "it crashed (Segmentation fault)" in found[source]
    assert found["NVTX"].endswith(r"gives the markers to /[red]\x1b.so. -> unset NVTX_INJECTION64_PATH")
    assert re.findall(r"unset (\w+)", found["other tools"]) == ["HSA_TOOLS_LIB", "CUDA_LAUNCH_BLOCKING"]
    assert found["verdict"] == "Problems: hpcprof, MPI, CUDA, ROCm, OpenCL, NVTX."


def test_a_library_that_hangs_is_given_up(tmp_path):
    library = build(tmp_path / "libOpenCL.so.1", BROKEN, "-DHANGS", *LIBRARY)
    with pytest.raises(TrialFailed, match="it did not answer in 1 s"):
        Node(tmp_path, 1).ask(opencl.list_platforms, library)


def test_a_bad_option_in_the_environment_fails_the_trial_recording(node, monkeypatch):
    monkeypatch.setenv("HPCPROF_RING_SIZE", "large")
    *_, last = recording.examine(node)
    assert last.state is State.PROBLEM and "a size such as 512K or 8M" in last.found


def test_files_that_are_no_library_for_this_machine_are_passed_over(node, monkeypatch, tmp_path):
    (tmp_path / "libmpi.so").write_text("INPUT(libmpi.so.12)")
    (tmp_path / "libmpi.so.1").symlink_to("gone")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert [finding for finding in mpi.examine(node) if str(tmp_path) in finding.found] == []


def test_the_launcher_that_started_it(node, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN))
    assert next(launcher.examine(node)).found.startswith(f"Hydra {version('mpich').partition('.post')[0]} ")
    for name, value in {"SLURM_STEP_ID": "0", "SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8"}.items():
        monkeypatch.setenv(name, value)
    assert [finding.found for finding in launcher.examine(node)] == ["Started by slurm, as rank 3 of 8."]


def test_versions_of_the_sensor_libraries(node, monkeypatch, tmp_path):
    for name, value in (sensor_doubles.nvml(tmp_path) | sensor_doubles.amd_smi(tmp_path)).items():
        monkeypatch.setenv(name, value)
    assert [finding.found for finding in sensors.examine(node)] == ["NVML 13.580.1", "AMD SMI 26.0.2"]
    monkeypatch.setenv("NVML_DOUBLE_NO_DRIVER", "1")
    assert next(sensors.examine(node))[:2] == (State.WARNING, "NVML does not start: Driver Not Loaded")


def test_the_cuda_probe_says_whether_it_can_record(node, monkeypatch):
    release = cuda.release("13.0")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(release.driver.parent))
    monkeypatch.setenv("HPCPROF_CUPTI", str(release.cupti))
    driver, cupti = sources_cuda.examine(node)
    assert driver == (State.OK, "A driver for CUDA 13.0, with 2 GPUs.", "")
    assert cupti.state is State.OK and str(release.cupti) in cupti.found
    for name, value, reason in [
        ("STANDIN_HELD", "1", "another tool holds CUPTI"),
        ("HPCPROF_CUPTI", "/nowhere", "no libcupti could be loaded"),
        ("CUDA_INJECTION64_PATH", "/other.so", "names another tool"),
    ]:
        monkeypatch.setenv(name, value)
        _, cupti = sources_cuda.examine(node)
        assert cupti.state is State.PROBLEM and reason in cupti.found


@pytest.mark.skipif(bool(libraries.find("libcuda.so.1")), reason="this node has NVIDIA's driver")
def test_the_real_cupti_is_named_on_a_node_with_no_driver(node, monkeypatch):
    monkeypatch.setenv("HPCPROF_CUPTI", str(cuda.release("12.9").real))
    (finding,) = sources_cuda.examine(node)
    assert finding.state is State.ABSENT and "Found CUPTI 28 for CUDA 12 (" in finding.found


@pytest.mark.parametrize(
    ("sdk", "states", "words"),
    [
        (10000, [State.OK], "rocprofiler-sdk 1.0.0"),
        (500, [State.OK, State.WARNING], "from ROCm 6.4 on"),
        (20000, [State.PROBLEM], "this is rocprofiler-sdk 2.0.0"),
        (None, [State.PROBLEM], "rocprofiler-sdk could not be loaded"),
    ],
)
def test_the_rocm_probe_says_whether_it_can_record(sdk, states, words, node, monkeypatch, tmp_path):
    rocm.install(tmp_path / "lib", sdk)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
    runtime, *rest = sources_rocm.examine(node)
    assert runtime == (State.OK, f"HIP 6.4, with 4 GPUs ({tmp_path}/lib/libamdhip64.so)", "")
    assert [finding.state for finding in rest] == states and words in rest[-1].found


def test_the_version_of_the_real_nccl(node, monkeypatch):
    about = next((ROOT / "build/nccl").glob("nvidia_nccl*.dist-info"), None) or missing("NCCL in build/nccl")
    monkeypatch.setenv("NCCL_HOME", str(about.parent / "nvidia/nccl"))
    expected = f"NCCL {about.stem.partition('-')[2]} ({about.parent}/nvidia/nccl/lib/libnccl.so.2)"
    assert (State.OK, expected, "") in collectives.examine(node)
