"""Runs tests/apps/watched_merge.py on a small job."""

import shutil
import sys

from generate_job import Shape, generate

from support.programs import APPS, run

OUTPUTS = ("report.json", "report.html", "merged.h5")
# Debian's libraries, which a wheel in the environment would otherwise hide from mpi4py.
LIBRARIES = {"openmpi": {"MPI4PY_LIBMPI": "libmpi.so.40"}, "mpich": {"MPI4PY_LIBMPI": "libmpich.so.12"}}


class WatchedJob:
    """In `folder`: the job, merged once by one process, and the notes of later merges."""

    def __init__(self, folder, original=None):
        self.folder, self.job, self.notes = folder, folder / "job", folder / "notes"
        self.notes.mkdir()
        if original:
            shutil.copytree(original.job, self.job)
        else:
            generate(self.job, Shape(ranks=8, steps=100, ranks_per_node=3, jitter=0.3))
            run(*self.command("none", 0, "--jobs", 1), cwd=folder)
            shutil.rmtree(self.notes)
            self.notes.mkdir()
        self._before = self._outputs()

    def command(self, fault="none", task=0, *options):
        return [sys.executable, APPS / "watched_merge.py", self.notes, fault, task, "job", *options]

    def done_by(self, what):
        """For each rank that was "read" or partition that was "matched", the tasks that did it."""
        found = {}
        for path in self.notes.glob(f"{what}-*"):
            task, item = map(int, path.name.split("-")[1:])
            found.setdefault(item, set()).add(task)
        return found

    def check_merged_again(self, result):
        (data, inode), (earlier, old_inode) = self._outputs()["report.json"], self._before["report.json"]
        assert data == earlier and inode != old_inode
        assert result.stdout.count("Where the time went") == 1

    def check_untouched(self):
        assert self._outputs() == self._before

    def _outputs(self):
        others = (path for path in self.job.iterdir() if not path.name.startswith("rank-"))
        found = {path.name: (path.read_bytes(), path.stat().st_ino) for path in others}
        assert set(found) == set(OUTPUTS)
        return found


def messages(result):
    """What hpcprof wrote to standard error, apart from its progress."""
    assert "Traceback" not in result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("hpcprof: ") and not line.endswith("%")]
