"""Samplers in real processes, each with a host name and a clock of its own."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support.programs import missing

from hpcprof.clock.alignment import ClockEvidence, align
from hpcprof.clock.node import now_ns
from hpcprof.clock.sampler import ClockSampler
from hpcprof.clock.slots import Holder, Slots

# Stands for a recorder: it reports what its sampler has, one line at a time, until its input is closed.
RECORDER = """
import json, select, socket, sys, time
from pathlib import Path
from hpcprof.clock import node
from hpcprof.clock.sampler import ClockSampler

directory, host, offset, ppm, interface, busy = json.loads(sys.argv[1])
socket.sethostname(host)
real = time.clock_gettime_ns

def skewed(clock):
    ns = real(clock)
    return ns + offset + ns * ppm // 1_000_000

time.clock_gettime_ns = skewed
sampler = ClockSampler(Path(directory), directory, interface)

def report():
    print(json.dumps([node.clock_id(), node.wall_pair(), sampler.take(), sampler.take_warnings()]), flush=True)

report()
sampler.start()
while not select.select([sys.stdin], [], [], 0 if busy else 0.02)[0]:
    if busy:
        sum(i * i for i in range(300_000))
    report()
sampler.stop()
report()
"""
UNSHARE = ["unshare", "--uts"] + ([] if os.geteuid() == 0 else ["--user", "--map-root-user"])


def require(*command):
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=60)
    except (OSError, subprocess.CalledProcessError):
        missing(f"what `{' '.join(command)}` needs")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Recorder:
    def __init__(self, directory, host, offset=0, ppm=0, interface="lo", busy=False, prefix=UNSHARE):
        self.offset, self.ppm = offset, ppm
        self.samples, self.warnings = [], []
        settings = json.dumps([str(directory), host, offset, ppm, interface, busy])
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-c", RECORDER, settings], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.clock, (self.start_ns, self.start_wall_ns), _, _ = json.loads(self.process.stdout.readline())
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            if line.endswith(b"\n"):
                _, (self.end_ns, _), samples, warnings = json.loads(line)
                self.samples += samples
                self.warnings += warnings

    def reads(self, true_ns):
        return true_ns + self.offset + true_ns // 1_000_000 * self.ppm + true_ns % 1_000_000 * self.ppm // 1_000_000

    def sampled(self, parent, since=0):
        return any(row[0] == parent.clock and row[1] > self.reads(since) for row in self.samples)

    def udp_ports(self):
        inodes = {line.split()[9] for line in Path("/proc/net/udp").read_text().splitlines()[1:]}
        links = []
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                links.append(str(descriptor.readlink()))
        return sum(f"socket:[{inode}]" in links for inode in inodes)

    def end(self, kill=False):
        if kill:
            self.process.kill()
        self.process.stdin.close()
        status = self.process.wait(60)
        self._reader.join()
        self.process.stdout.close()
        assert kill or status == 0

    def evidence(self):
        parents = {row[0] for row in self.samples}
        samples = {parent: np.array([row[1:] for row in self.samples if row[0] == parent]) for parent in parents}
        return ClockEvidence(self.start_ns, self.start_wall_ns, self.end_ns, samples)


@pytest.fixture
def launch(tmp_path):
    require(*UNSHARE, "true")
    recorders = []

    def launch(*args, **options):
        recorders.append(Recorder(tmp_path, *args, **options))
        wait_for(lambda: list(tmp_path.glob(".clock/*")))
        return recorders[-1]

    yield launch
    for recorder in recorders:
        recorder.end(kill=True)


def assert_aligned(reference, others, begin, end):
    maps = align({recorder.clock: recorder.evidence() for recorder in [reference, *others]}, reference.clock)
    true = np.linspace(begin, end, 500).astype(np.int64)
    for other in others:
        errors = maps[other.clock].to_common(other.reads(true)) - maps[reference.clock].to_common(reference.reads(true))
        print(f"worst error {np.abs(errors).max()} ns, bound {maps[other.clock].error_ns} ns")
        assert maps[other.clock].method == "samples"
        assert np.abs(errors).max() <= maps[other.clock].error_ns


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
def test_drifting_nodes_are_aligned_within_the_bound(launch, busy):
    root = launch("n1", busy=busy)
    first, second = launch("n2", 5000 * 10**9, 100, busy=busy), launch("n3", 9**15, -60, busy=busy)
    begin = now_ns()
    wait_for(lambda: all(node.samples and node.samples[-1][1] > node.reads(begin + 10**9) for node in (first, second)))
    end = now_ns()
    for recorder in (first, second, root):
        recorder.end()
    assert_aligned(first, [root, second], begin, end)
    assert first.warnings == second.warnings == root.warnings == []


def test_a_time_namespace_is_a_clock_of_its_own(launch):
    prefix = [*UNSHARE, "--time", "--monotonic", "5000", "--fork", "--kill-child"]
    require(*prefix, "true")
    root, shifted = launch("n1"), launch("n1", prefix=prefix)
    shifted.offset = 5000 * 10**9
    begin = now_ns()
    wait_for(lambda: shifted.sampled(root, begin))
    end = now_ns()
    shifted.end()
    root.end()
    assert_aligned(root, [shifted], begin, end)


@pytest.mark.parametrize("kill", [False, True], ids=["ends", "is killed"])
def test_another_recorder_takes_over_when_the_elected_one(launch, kill):
    elected, child = launch("n1"), launch("n2", 10**12)
    spare = launch("n1")
    now = now_ns()
    wait_for(lambda: child.sampled(elected, now))
    assert (elected.udp_ports(), spare.udp_ports()) == (1, 0)
    elected.end(kill)
    now = now_ns()
    wait_for(lambda: child.sampled(spare, now))
    assert spare.udp_ports() == 1


def test_nodes_find_each_other_under_the_stale_root_of_a_killed_launch(launch):
    gone, first = launch("old"), launch("n1")
    wait_for(lambda: first.sampled(gone))
    gone.end(kill=True)
    second = launch("n2", 10**12, 100)
    begin = now_ns()
    wait_for(lambda: first.sampled(second, begin) or second.sampled(first, begin))
    end = now_ns()
    first.end()
    second.end()
    assert_aligned(first, [second], begin, end)


def test_without_an_interface_a_child_picks_among_all_addresses(launch):
    setup = "ip link set lo up && ip address add 10.9.9.9/32 dev lo"
    require(*UNSHARE, "--net", "sh", "-c", setup)
    root = launch("n1", interface=None, prefix=[*UNSHARE, "--net", "sh", "-c", setup + ' && exec "$@"', "sh"])
    user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
    enter = ["nsenter", f"--target={root.process.pid}", "--net", *user, "unshare", "--uts"]
    require(*enter, "true")
    child = launch("n2", 10**12, interface=None, prefix=enter)
    wait_for(lambda: child.sampled(root))
    assert child.warnings == []


def warnings_of(sampler):
    warnings = []
    sampler.start()
    wait_for(lambda: warnings.extend(sampler.take_warnings()) or warnings)
    sampler.stop()
    assert sampler.take() == []
    return warnings + sampler.take_warnings()


def test_a_silent_parent_is_named_once(tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        Slots(tmp_path, str(tmp_path), Holder("walled-in/boot/", (silent.getsockname(),), bytes(32)))
        (warning,) = warnings_of(ClockSampler(tmp_path, str(tmp_path), "lo"))
    assert "no answer over UDP from walled-in at 127.0.0.1" in warning


def test_a_missing_interface_is_a_warning(tmp_path):
    (warning,) = warnings_of(ClockSampler(tmp_path, str(tmp_path), "no-such-thing"))
    assert "no-such-thing" in warning


def test_an_unusable_folder_is_a_warning(tmp_path):
    (tmp_path / "file").touch()
    (warning,) = warnings_of(ClockSampler(tmp_path / "file", str(tmp_path), "lo"))
    assert str(tmp_path / "file") in warning


def test_a_stopped_sampler_leaves_no_thread_or_descriptor(tmp_path):
    def held():
        return set(threading.enumerate()), len(list(Path("/proc/self/fd").iterdir()))

    threads, descriptors = held()
    samplers = [ClockSampler(tmp_path, str(tmp_path), "lo") for _ in range(3)]
    for sampler in samplers[:2]:
        sampler.start()
    wait_for(lambda: list(tmp_path.glob(".clock/*")))
    for sampler in samplers * 2:
        sampler.stop()
    wait_for(lambda: held()[0] <= threads and held()[1] <= descriptors)
    assert [sampler.take_warnings() for sampler in samplers] == [[], [], []]


def test_the_sampler_imports_no_numpy():
    code = "import sys, hpcprof.clock.sampler; print(sorted({'numpy', 'h5py'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).strip() == "[]"
