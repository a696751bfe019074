"""GPU sensors, through NVIDIA's and AMD's own bindings over stand-in libraries."""

import ctypes.util
import os
import subprocess
import time
from pathlib import Path

import pytest
from support import rocm, sensor_doubles
from support.programs import HPCPROF, descendants, started, wait_until
from support.recorded import ranks_in

from hpcprof.record.sensors.monitor import SensorMonitor, maker_of
from hpcprof.store.launches import RankFile, inspect


def bus(number):
    return f"0000:{number:02x}:00.0"


NO_POWER_SENSOR, ABSENT, LOST, HANGS, CRASHES = map(bus, range(0xE0, 0xE5))
MI300, MI250, BUSY, NOT_AMD = map(bus, range(0xC1, 0xC5))


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sensors")
    return {**sensor_doubles.nvml(folder), **sensor_doubles.amd_smi(folder)}


@pytest.fixture
def log(libraries, monkeypatch, tmp_path):
    for name, value in {**libraries, "NVML_DOUBLE_LOG": str(tmp_path / "log")}.items():
        monkeypatch.setenv(name, value)
    return tmp_path / "log"


@pytest.fixture
def monitor():
    monitor = SensorMonitor()
    yield monitor
    monitor.stop()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def collect(monitor, gpus, count):
    samples = []
    wait_until(lambda: samples.extend(monitor.poll(gpus)) or len(samples) >= count)
    return samples


def test_both_makers_are_read_and_a_failing_gpu_costs_only_its_own_samples(log, monitor):
    nvidia, amd = [bus(7), NO_POWER_SENSOR, ABSENT, LOST], [MI300, MI250, BUSY, NOT_AMD]
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    samples = collect(monitor, dict.fromkeys(nvidia, "nvidia") | dict.fromkeys(amd, "amd"), 8)
    assert {sample[1:] for sample in samples} == {
        (bus(7), 1007, 350_500, 61),
        (NO_POWER_SENSOR, 1224, -1, 61),
        (MI300, 2100, 640_000, 78),
        (MI250, 1700, 410_000, 55),
    }
    assert all(before < sample.time < time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW) for sample in samples)
    assert set(monitor.failures) == {ABSENT, LOST, BUSY, NOT_AMD}
    assert monitor.failures[LOST] == f"NVML failed for {LOST} (GPU is lost)"
    assert [line.split()[1] for line in log.read_text().splitlines()] == ["init", *nvidia]
    assert monitor.cpu_ns > 0


def test_an_older_driver_and_a_gpu_that_comes_later(log, monitor, monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", sensor_doubles.nvml(tmp_path, "-DOLD_DRIVER")["LD_LIBRARY_PATH"])
    assert collect(monitor, {bus(1): "nvidia"}, 1)[0][1:] == (bus(1), 1001, 350_500, 61)
    assert wait_until(lambda: [sample for sample in monitor.poll({bus(2): "nvidia"}) if sample.clock_mhz == 1002])


def test_nothing_starts_without_a_gpu(monitor):
    before = descendants(os.getpid())
    assert monitor.poll({}) == []
    assert descendants(os.getpid()) == before


@pytest.mark.skipif(bool(ctypes.util.find_library("nvidia-ml")), reason="this node has NVML")
def test_absent_libraries_are_no_failure(monitor, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    wait_until(lambda: monitor.poll({bus(1): "nvidia", MI300: "amd"}) or monitor.cpu_ns)
    assert monitor.failures == {}


def test_a_crash_is_a_failure_of_every_gpu(log, monitor):
    wait_until(lambda: monitor.poll({bus(1): "nvidia", CRASHES: "nvidia"}) or monitor.failures)
    assert monitor.failures == dict.fromkeys([bus(1), CRASHES], "the process that reads them crashed (Killed)")


def test_a_call_that_hangs_is_given_up_and_its_process_ended(log):
    monitor = SensorMonitor(patience_seconds=1)
    monitor.poll({HANGS: "nvidia"})
    pid = wait_until(lambda: log.exists() and HANGS in log.read_text() and log.read_text().split()[0])
    wait_until(lambda: monitor.poll({HANGS: "nvidia"}) or monitor.failures)
    assert monitor.failures == {HANGS: "the library did not answer for 1 s"}
    assert wait_until(lambda: not is_running(pid))


def test_gpus_that_cannot_be_read_cost_their_rank_one_warning_and_no_event(libraries, tmp_path):
    def has_warning():
        return any(isinstance(file, RankFile) and file.info.warnings for file in map(inspect, tmp_path.rglob("*.h5")))

    script = rocm.Script()
    script.run_kernel(agent=rocm.GPU + 2)
    script.run_kernel(agent=rocm.GPU + 3)
    player = rocm.install(tmp_path / "rocm", 10000)
    with started(HPCPROF, "-o", tmp_path / "out", player, stdin=subprocess.PIPE, env=libraries) as process:
        print(script, end="", file=process.stdin, flush=True)
        wait_until(has_warning)
        children = descendants(process.pid)
        process.communicate(timeout=60)
    (rank,) = ranks_in(tmp_path / "out")
    (warning,) = rank.info.warnings
    assert warning.startswith("Some readings of GPU sensors are missing: AMD SMI failed for 0000:")
    assert len(rank.rows("kernel_dispatch")) == 2
    assert wait_until(lambda: not any(map(is_running, children)))


def test_the_maker_follows_from_the_api_or_is_unknown():
    assert [maker_of("ffff:ff:1f.7", api) for api in ("CUDA", "HIP", "opencl")] == ["nvidia", "amd", None]
