"""hpcprof.Collector, in programs that were not launched under hpcprof."""

import json
import signal
import sys
from textwrap import dedent

import pytest
from support import rocm
from support.cuda import RELEASES, release
from support.mpis import WHEEL
from support.programs import APPS, HPCPROF, run, started, wait_until
from support.recorded import ranks_in

import hpcprof
from hpcprof.errors import HpcprofError

PRELUDE = """
import ctypes, json, os, subprocess, sys, warnings
import hpcprof
def say(**values):
    print(json.dumps(values), flush=True)
def refusal(action):
    try:
        action()
    except hpcprof.errors.HpcprofError as error:
        return str(error)
"""


@pytest.fixture
def python(tmp_path):
    def execute(script, *arguments, before=(), **options):
        """What the script gave to `say`, and its standard error."""
        result = run(*before, sys.executable, "-c", PRELUDE + dedent(script), *arguments, cwd=tmp_path, **options)
        said = {key: value for line in result.stdout.splitlines() for key, value in json.loads(line).items()}
        return {**said, "stderr": result.stderr}

    return execute


@pytest.fixture(scope="module")
def cuda_program(tmp_path_factory):
    cuda = release(RELEASES[-1])
    library = tmp_path_factory.mktemp("cuda") / "libprogram.so"
    flags = ("-shared", "-fPIC", cuda.driver, f"-Wl,-rpath,{cuda.folder}", "-o", library)
    cuda.compile(APPS / "cuda_for_python.cpp", *flags)
    return cuda, library


def only_rank(folder):
    (rank,) = ranks_in(folder)
    return rank


def merged(folder):
    run(HPCPROF, "merge", folder)
    return json.loads((folder / "report.json").read_text())


def test_ranks_under_plain_mpiexec_merge(tmp_path):
    assert run(*WHEEL.launch(2), sys.executable, APPS / "collector_ranks.py", tmp_path).stderr == ""
    report = merged(tmp_path / "together")
    assert [(rank["end_state"], rank["exit_code"]) for rank in report["ranks"]] == [("exited", 0)] * 2
    assert report["stragglers"][0]["rank"] == 1
    matching = report["matching"]
    assert (matching["collectives"], matching["unidentified_collective_calls"]) == (8, 4)
    assert (matching["messages"], matching["unmatched_endpoints"]) == (1, {"unknown_communicator": 2})
    assert not any("Do not trust" in warning for warning in report["warnings"])

    barriers = [rank.rows("mpi_api") for rank in ranks_in(tmp_path / "apart")]
    assert [len(rows) for rows in barriers] == [4, 3]
    assert [(row.comm, row.seq) for row in barriers[0][1:]] == [(row.comm, row.seq) for row in barriers[1]]
    for rank in ranks_in(tmp_path / "apart"):
        assert (rank.info.mpi_size, "mpi" in rank.info.libraries) == (2, True)
        assert rank.rows("communicators", comm=barriers[0][0].comm, size=2)
        assert any("mpi4py" in row.path for row in rank.rows("modules"))


def test_first_starts_at_different_points_are_not_trusted(python, tmp_path):
    script = """
        from mpi4py import MPI
        for step in range(4):
            if step == MPI.COMM_WORLD.rank:
                hpcprof.Collector("run").start()  # and left to the exit
            MPI.COMM_WORLD.Barrier()
    """
    python(script, before=WHEEL.launch(2))
    report = merged(tmp_path / "run")
    assert [rank["end_state"] for rank in report["ranks"]] == ["exited"] * 2
    assert any(warning.startswith("Do not trust the waits") for warning in report["warnings"])


def test_opencl_times_are_the_runtimes_own(python, tmp_path):
    script = """
        import numpy as np, pyopencl as cl
        context = cl.create_some_context(interactive=False)
        timed = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        untimed = cl.CommandQueue(context)
        source = "kernel void spin(global float* x) { for (int i = 0; i < 3000000; ++i) x[0] = x[0] * 0.5f + 1; }"
        spin = cl.Kernel(cl.Program(context, source).build(), "spin")
        data = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
        launch = lambda queue: spin(queue, (1,), None, data)
        launch(timed).wait()
        with hpcprof.Collector("first") as c:
            events = [launch(timed) for _ in range(3)]  # nobody waits
        say(elapsed=c.elapsed, by_kernel=c.by_kernel, missed=c.missed)
        say(own=sum(event.profile.end - event.profile.start for event in events) / 1e9)
        say(opened=len(hpcprof.open("first").events("kernel_dispatch", rank=0)))
        later = cl.CommandQueue(context)
        launch(later).wait()
        with hpcprof.Collector("second") as c:
            launch(untimed).wait()
            launch(later)
        say(missed_second=list(c.missed))
        gate = cl.UserEvent(context)
        with hpcprof.Collector("third", timeout=0.1) as c:
            spin(timed, (1,), None, data, wait_for=[gate])
        gate.set_status(cl.command_execution_status.COMPLETE)
        timed.finish()
    """
    said = python(script, env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert said["elapsed"] == pytest.approx(said["own"], rel=0.01)
    assert (said["by_kernel"], said["missed"], said["opened"]) == ({"spin": said["elapsed"]}, {}, 3)
    second, third = only_rank(tmp_path / "second"), only_rank(tmp_path / "third")
    assert (second.counts("kernel_dispatch"), len(second.rows("devices")), second.status.dropped) == ({"spin": 1}, 1, 1)
    assert said["missed_second"] == ["opencl"]
    assert f"CollectorWarning: {second.info.warnings[0]}" in said["stderr"]
    assert (third.counts("kernel_dispatch"), third.status.dropped, third.info.warnings) == ({}, 1, [])


def test_cuda_is_joined_whenever_it_started(python, tmp_path, cuda_program):
    cuda, library = cuda_program
    script = """
        cuda = ctypes.CDLL(sys.argv[1])
        if sys.argv[2] == "before":
            cuda.start()
        for name in ("one", "two"):
            with hpcprof.Collector(f"{sys.argv[2]}-{name}", timeout=0.1) as c:
                cuda.start()
                cuda.run(name.encode()), cuda.run(name.encode())
                if name == "two":
                    cuda.run_for_ever()
            cuda.run(b"between")
            say(**{name: c.by_kernel})
    """
    for when in ("before", "inside"):
        said = python(script, library, when, env={"HPCPROF_CUPTI": cuda.cupti})
        assert (said["one"], said["two"]) == ({"one": 3000e-9}, {"two": 3000e-9})
        rank = only_rank(tmp_path / f"{when}-two")
        assert ([row.name for row in rank.rows("devices")], rank.status.dropped) == (["Stand-in GPU 0"], 1)


def test_kernels_that_a_summary_left_out_count(python, tmp_path, cuda_program):
    cuda, library = cuda_program
    script = """
        cuda = ctypes.CDLL(sys.argv[1])
        with hpcprof.Collector("run", summary=True, max_size="2M") as c:
            cuda.start()
            for _ in range(10000):
                cuda.run(b"step")
        say(by_kernel=c.by_kernel)
    """
    said = python(script, library, env={"HPCPROF_CUPTI": cuda.cupti})
    assert said["by_kernel"] == {"step": pytest.approx(10000 * 1500e-9, rel=1e-3)}
    assert only_rank(tmp_path / "run").counts("kernel_dispatch")["step"] < 10000


def test_rocm_is_joined_unless_hip_has_started(python, tmp_path):
    rocm.install(tmp_path / "rocm", 10000)
    played = rocm.Script()
    played.add("kernel", 1, "axpy")
    for name in ("one", "two"):
        played.add("origin", 0)
        played.add("complete", played.dispatch(1), 1_000_000, 6_000_000)
        played.add("until", 7_000_000)
        (tmp_path / f"{name}.txt").write_text(str(played))
        played.lines.clear()
    script = """
        hip, libc = ctypes.CDLL(os.path.abspath("rocm/libamdhip64.so")), ctypes.CDLL(None)
        if sys.argv[1] == "before":
            hip.hipGetDeviceCount(ctypes.byref(ctypes.c_int()))
        for name in ("one", "two"):
            with hpcprof.Collector(f"{sys.argv[1]}-{name}") as c:
                libc.freopen(f"{name}.txt".encode(), b"r", ctypes.c_void_p.in_dll(libc, "stdin"))
                hip.play()
            say(**{name: [c.by_kernel, list(c.missed)]})
    """
    said = python(script, "inside")
    assert [said["one"], said["two"]] == [[{"axpy": pytest.approx(0.005, rel=0.01)}, []]] * 2
    assert len(only_rank(tmp_path / "inside-two").rows("devices")) == 1
    said = python(script, "before")
    assert said["one"] == said["two"] == [{}, ["rocm"]]


def test_nvtx_that_came_first_is_named(python, tmp_path):
    said = python("""
        import nvtx
        nvtx.mark("early")
        with hpcprof.Collector("run") as c:
            nvtx.mark("unseen")
        say(missed=c.missed)
    """)
    assert list(said["missed"]) == ["nvtx"]
    assert only_rank(tmp_path / "run").info.warnings == [said["missed"]["nvtx"]]
    assert f"<string>:14: CollectorWarning: {said['missed']['nvtx']}" in said["stderr"]


def test_each_collection_stands_alone_and_leaves_the_process_as_it_was(python, tmp_path):
    said = python("""
        import h5py
        def state():
            handlers = [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn"))]
            return [subprocess.check_output("env", text=True), handlers, list(os.sched_getaffinity(0))]
        before = state()
        own = h5py.File("own.h5", "w")
        try:
            with hpcprof.Collector("run") as first:
                import nvtx
                nvtx.push_range("left open")
                nvtx.mark("first")
                own["data"] = [1, 2, 3]
                say(nested=refusal(hpcprof.Collector("other").start), early=refusal(lambda: first.elapsed))
                subprocess.run([sys.executable, "-c", "import nvtx; nvtx.mark('subprocess')"], check=True)
                own.close()
                if not os.fork():
                    nvtx.mark("child, unrecorded")
                    with hpcprof.Collector("child"):
                        nvtx.mark("child")
                    sys.exit()
                say(child=os.wait()[1])
                raise KeyError
        except KeyError:
            say(again=refusal(first.stop), first=str(first.path), elapsed=first.elapsed)
        nvtx.mark("between")
        say(unwritable=refusal(hpcprof.Collector("own.h5/run").start))
        with hpcprof.Collector("no-markers", trace=["mpi_api"]):
            nvtx.mark("unwanted")
        with hpcprof.Collector("run") as second:
            nvtx.pop_range()
            nvtx.mark("first")
        say(same=state() == before, missed=second.missed, own=h5py.File("own.h5")["data"][:].tolist())
    """)
    assert "already recording" in said["nested"]
    assert "only after stop()" in said["early"]
    assert "has been started" in said["again"]
    assert said["unwritable"] == f"cannot record into {tmp_path}/own.h5/run: Not a directory"
    assert [said[key] for key in ("child", "elapsed", "same", "missed", "own", "stderr")] == [
        0,
        0,
        True,
        {},
        [1, 2, 3],
        "",
    ]
    first = only_rank((tmp_path / said["first"]).parent)
    assert [(row.name, row.unfinished) for row in first.rows("marker_api")] == [("left open", 1), ("first", 0)]
    assert (first.info.end_state, first.info.exit_code, first.info.warnings) == ("exited", 0, [])
    assert only_rank(tmp_path / "child").counts("marker_api") == {"child": 1}
    assert only_rank(tmp_path / "no-markers").counts("marker_api") == {}
    second = only_rank(tmp_path / "run")
    assert (second.counts("marker_api"), second.info.run != first.info.run) == ({"first": 1}, True)


def test_regions_and_pauses_made_ready_before_the_start(python, tmp_path):
    python("""
        step = hpcprof.region("step")(lambda: None)
        step()
        with hpcprof.Collector("paused", start_paused=True):
            step()
            hpcprof.resume()
            step()
            hpcprof.pause()
        with hpcprof.Collector("next"):
            step(), step()
    """)
    paused, following = only_rank(tmp_path / "paused"), only_rank(tmp_path / "next")
    assert (paused.counts("marker_api"), len(paused.rows("pauses"))) == ({"step": 1}, 2)
    assert (following.counts("marker_api"), following.rows("pauses")) == ({"step": 2}, [])


def test_a_crash_leaves_what_was_flushed(python, tmp_path):
    script = """
        c = hpcprof.Collector("run").start()
        import nvtx
        nvtx.mark("before the crash")
        imports = "from pathlib import PosixPath; from hpcprof.store.reader import RankReader"
        count = f"{imports}; exit(RankReader({c.path!r}).row_count('marker_api'))"
        while not subprocess.run([sys.executable, "-c", count]).returncode:
            pass
        os.kill(os.getpid(), 9)
    """
    assert python(script, status=-signal.SIGKILL)["stderr"] == ""
    rank = only_rank(tmp_path / "run")
    assert (rank.info.end_state, rank.counts("marker_api")) == ("lost", {"before the crash": 1})


def test_under_hpcprof_the_outer_recording_goes_on(python, tmp_path):
    script = """
        import math, nvtx
        with hpcprof.Collector("inner") as c:
            nvtx.mark("inside")
        nvtx.mark("after")
        say(unknown=math.isnan(c.elapsed))
    """
    said = python(script, before=(HPCPROF, "-o", "outer"))
    assert (said["unknown"], "runs under hpcprof" in said["stderr"]) == (True, True)
    assert only_rank(tmp_path / "outer").counts("marker_api") == {"inside": 1, "after": 1}
    assert not (tmp_path / "inner").exists()


@pytest.mark.parametrize("option", [{"level": 4}, {"trace": ["mpi"]}, {"ring_size": "big"}, {"timeout": -1}])
def test_a_bad_option_is_named(option):
    with pytest.raises(HpcprofError, match=f"^{next(iter(option))}: expected"):
        hpcprof.Collector("unused", **option)


@pytest.mark.parametrize("limit", [20_000, 600_000])
def test_a_file_that_cannot_grow_does_not_end_the_program(python, tmp_path, limit):
    script = """
        import gc, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
        def record():
            with hpcprof.Collector("run"):
                for _ in range(30000):
                    hpcprof.mark(os.urandom(32).hex())
        say(refusal=refusal(record))
        gc.collect()
    """
    said = python(script, limit)
    assert "Traceback" not in said["stderr"]
    if limit == 20_000:
        assert said["refusal"].endswith("run: File too large")
    else:
        assert "ends early: File too large." in said["stderr"]
        report = merged(tmp_path / "run")
        assert report["recording"]["events"] + report["recording"]["dropped"] == 30000
        assert [stop["cause"] for stop in report["stopped_recordings"]] == ["EFBIG"]


def test_a_folder_that_is_removed_does_not_end_the_program(python):
    script = """
        with hpcprof.Collector("run") as c:
            c.path.unlink()
        say(elapsed=str(c.elapsed))
    """
    said = python(script)
    assert said["elapsed"] == "nan" and "cannot be read back" in said["stderr"]


def test_an_empty_collection_is_not_blamed_on_preloading(python, tmp_path):
    python("hpcprof.Collector('run').start().stop()")
    (verdict,) = merged(tmp_path / "run")["verdict"]
    assert "the Collector" in verdict and "LD_PRELOAD" not in verdict


def test_a_rank_whose_collector_has_stopped_has_not_ended(tmp_path):
    script = """if True:
        import sys, hpcprof, time
        from mpi4py.MPI import COMM_WORLD as world
        with hpcprof.Collector(sys.argv[1]):
            world.Barrier()
            if world.rank == 0:
                world.recv(source=1)
        time.sleep(100)
    """

    def after_a_long_wait():
        status = json.loads(run(HPCPROF, "status", "--json", tmp_path, status=None).stdout or "{}")
        wait = status.get("hang") or status.get("waiting")
        return wait and wait["missing_ranks"] == [1] and wait["waited_ns"] > 3 * 10**9 and status

    with started(*WHEEL.launch(2), sys.executable, "-c", script, tmp_path):
        status = wait_until(after_a_long_wait)
    assert status["hang"] is None and not any("First to go" in line for line in status["verdict"])


def test_an_interrupted_start_takes_no_events_from_the_next(python, tmp_path):
    script = """
        import threading
        from hpcprof.collection.recording import Recording
        def start_and_interrupt(recording, start=Recording.start):
            Recording.start = start
            start(recording)
            raise KeyboardInterrupt
        Recording.start = start_and_interrupt
        try:
            hpcprof.Collector("interrupted").start()
        except KeyboardInterrupt:
            say(threads=threading.active_count())
        with hpcprof.Collector("next"):
            hpcprof.mark("kept")
    """
    assert python(script) == {"threads": 1, "stderr": ""}
    assert only_rank(tmp_path / "next").counts("marker_api") == {"kept": 1}
