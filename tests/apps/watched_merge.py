"""`hpcprof merge` in small pieces, which notes who reads each rank: watched_merge.py NOTES FAULT TASK ARGS...

FAULT happens on the task with that number.
"""

import os
import signal
import sys
import time
from pathlib import Path

from hpcprof.cli.main import main
from hpcprof.errors import HpcprofError
from hpcprof.record.launchers import place_task
from hpcprof.reduce import endpoints, matching, outputs, scan, waits
from hpcprof.reduce.critical_path import activities
from hpcprof.reduce.parallel import courier, launched, link

notes, fault, victim, *arguments = sys.argv[1:]
task, pid = place_task(os.environ).rank, os.getpid()
if fault == "courier":
    courier.SILENCE_SECONDS = 3
elif fault == "closing":  # on every task: MPI_Finalize hangs, and the alarm ends it
    link.Link.close = lambda self: signal.raise_signal(signal.SIGALRM)
    write_outputs = outputs.write_outputs
    outputs.write_outputs = lambda *given: (time.sleep(1), write_outputs(*given))
fault = fault if task == int(victim) else "none"
scan_rank, match = scan._scan_rank, matching.Matcher.__call__


def noting_scan(kinds, rank):
    Path(notes, f"read-{task}-{rank.number}").touch()
    return scan_rank(kinds, rank)


def faulty_match(matcher, partition, mail):
    Path(notes, f"matched-{task}-{partition}").touch()
    if fault == "error":
        raise HpcprofError("the planted error")
    if fault == "memory":
        bytearray(1 << 60)
    if killed := {"worker": os.getpid(), "courier": os.getppid(), "task": pid}.get(fault):
        os.kill(killed, signal.SIGKILL)
    if killed or fault == "stall":
        time.sleep(300)
    return match(matcher, partition, mail)


def aborting_start(launcher):
    os.write(2, b"------\nno PMI here\n")
    os._exit(3)


scan._scan_rank, matching.Matcher.__call__ = noting_scan, faulty_match
scan.BATCH_FILES, endpoints.STRETCH_MESSAGES, activities.SLICE_ROWS, waits.SLICE_CALLS = 2, 16, 2000, 512
if fault == "absent":
    sys.modules["mpi4py"] = None
elif fault == "aborts":
    link._start = aborting_start
elif fault == "lonely":
    link._start, launched.START_SECONDS = lambda launcher: time.sleep(300), 1
elif fault == "scratch":
    arguments += ["--scratch", f"{notes}/absent"]
elif fault == "elsewhere":
    os.chdir(notes)
sys.exit(main(["merge", "--partitions", "6", *arguments]))
