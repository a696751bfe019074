"""The recorder's process. The supervisor starts it just after the application, and tells it how that ended."""

import contextlib
import gc
import os
import resource
import select
import signal
import time
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from hpcprof._collector import Collector, keep_freed_memory
from hpcprof.clock.node import now_ns
from hpcprof.record import affinity

if TYPE_CHECKING:
    from hpcprof.record.guard import Guard

# A launcher kills the whole job when one task fails. This lets the other ranks' recorders reach their next flush.
_LINGER_SECONDS = 1.25
_FAILED_AND_SAID_SO = 3  # the supervisor reports any other failure


class _Ending(NamedTuple):
    end_ns: int
    state: str
    exit_code: int


def main(arguments: list[str]) -> NoReturn:
    listener, control, ticks, start_ns = map(int, arguments[:4])
    gc.disable()  # until all is loaded
    cpus = affinity.widen()
    keep_freed_memory()
    _allow_more_descriptors()
    try:
        # First: it serves the application while numpy and h5py load.
        collector = Collector(listener, ticks, start_ns)
        _record(collector, control, start_ns, arguments[4:], cpus)
    except Exception as error:
        _complain(error)
        os._exit(_FAILED_AND_SAID_SO)


def _record(collector: Collector, control: int, start_ns: int, command: list[str], cpus: set[int]) -> NoReturn:
    from hpcprof.record.variables import REPORTED

    environment = {name: os.environ[name] for name in REPORTED if name in os.environ}
    _isolate_libraries()  # before anything loads numpy
    from hpcprof.record import description, launchers, options, paths, selection, voice

    task = description.Description(start_ns, command, environment, description.format_cpus(cpus))
    placement = launchers.place_task(environment)
    affinity.keep_off(cpus, placement.local_size)
    from hpcprof.record.guard import Guard

    voice.release_standard_error()
    recorder = Guard(collector, task, placement)
    gc.freeze()
    gc.enable()
    ending = _serve(recorder, collector, control)
    recorder.close(*ending)
    messages = set()
    for first in (placement for placement in recorder.placements if placement.rank == 0):
        if complaint := selection.complaint(first):
            messages.add(complaint)
        elif not options.OUTPUT.value() and not recorder.failure:
            messages.add(f"for the report, run: hpcprof merge {paths.output_directory(first)}")
    for message in sorted(messages):
        voice.say(message)
    if ending.exit_code and any(placement.size != 1 for placement in recorder.placements):
        time.sleep(max(0.0, _LINGER_SECONDS - (now_ns() - ending.end_ns) / 1e9))
    os._exit(0)  # with `recorder` alive: HDF5 would try again to write a file that has failed


def _complain(error: Exception) -> None:
    """Of a failure that leaves no way even to count, such as a library that does not load."""
    from hpcprof.record import launchers, paths, salvage, voice

    placement = launchers.place_task(os.environ)
    message = f"recording stopped on {os.uname().nodename}, and the job goes on: {salvage.cause_of(error)[1]}"
    voice.Voice().warn("stopped", message, placement, paths.launch_directory(placement))


def _serve(recorder: "Guard", collector: Collector, control: int) -> _Ending:
    # A launcher that sends SIGTERM sends SIGKILL next.
    terminated, notice = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(notice, warn_on_full_buffer=False)
    signal.signal(signal.SIGTERM, lambda *_: None)
    poller = select.poll()  # not select, which fails where the launcher has left a thousand files open
    for descriptor in (collector.fileno(), control, terminated):
        poller.register(descriptor, select.POLLIN)
    flushed_second = 0
    while True:
        # On whole seconds of the wall clock, so that all ranks pay for it at the same moment.
        if flushed_second != int(time.time()):
            flushed_second = int(time.time())
            recorder.flush()
        else:
            recorder.harvest()
        timeout = min(1.0, max(0.0, flushed_second + 1 - time.time()))
        ready = dict(poller.poll(timeout * 1000))
        if control in ready:
            return _read_ending(control)
        if terminated in ready:
            os.read(terminated, 4096)
            flushed_second = 0


def _read_ending(control: int) -> _Ending:
    words = os.read(control, 100).split()
    if not words:  # the supervisor was killed, and the kernel has killed the application with it
        return _Ending(now_ns(), "signaled", 128 + signal.SIGKILL)
    end_ns, status = map(int, words)
    if os.WIFSIGNALED(status):
        return _Ending(end_ns, "signaled", 128 + os.WTERMSIG(status))
    return _Ending(end_ns, "exited", os.WEXITSTATUS(status))


def _allow_more_descriptors() -> None:
    """The job's soft limit is for the job. The recorder needs a descriptor for each of its processes."""
    with contextlib.suppress(OSError, ValueError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _isolate_libraries() -> None:
    """The job's settings are for the job's numpy and HDF5. As it loads, OpenBLAS would start a thread for each core."""
    import platform

    vars(platform.uname())["processor"] = ""  # or h5py, in every rank, runs `uname -p` for a field that it ignores
    for name in [name for name in os.environ if name.startswith("HDF5_")]:
        del os.environ[name]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
