"""Runs a function in a child process with a time limit, so that a broken library cannot take the doctor with it."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpcprof import child
from hpcprof.errors import HpcprofError
from hpcprof.record import options

if TYPE_CHECKING:
    from hpcprof.store.reader import RankReader


class TrialFailed(HpcprofError):
    pass


class Node(NamedTuple):
    output: Path
    limit_seconds: int

    def ask(self, function: Callable[..., Any], *arguments: str | Path) -> Any:
        """What `function` returns, through JSON. It gets its arguments as strings."""
        return self._run([], function, arguments)[0]

    @contextlib.contextmanager
    def record(
        self, function: Callable[..., Any], *arguments: str | Path, inside: Path | None = None, level: int = 1
    ) -> Iterator[tuple[Any, "RankReader"]]:
        """Likewise, under hpcprof: so the probes themselves say what they find. Also gives the rank file."""
        from hpcprof.store.reader import RankReader  # not in the child, which imports this module too

        with tempfile.TemporaryDirectory(prefix="hpcprof-doctor-", dir=inside, ignore_cleanup_errors=True) as folder:
            supervisor = child.command("hpcprof.cli.main", "-o", folder, "--level", str(level), "--clock", "wall", "--")
            answer, errors = self._run(supervisor, function, arguments)
            path = next(Path(folder).rglob("rank-*.h5"), None)
            if not path:
                raise TrialFailed(f"no rank file was written: {errors}")
            with RankReader(path) as reader:
                if not reader.closed:
                    raise TrialFailed(f"the rank file was not finished: {errors}")
                yield answer, reader

    def _run(self, prefix: list[str], function: Callable[..., Any], arguments: Sequence[str | Path]) -> tuple[Any, str]:
        trial = child.command("hpcprof.doctor.trial", function.__module__, function.__name__, *map(str, arguments))
        filters = (options.TRACE.variable, options.CHANNELS.variable)
        environment = {name: value for name, value in os.environ.items() if name not in filters}
        # Files, because a pipe would stay open in a process that is stuck inside a driver.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                [*prefix, *trial], stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
            )
            try:
                status = process.wait(self.limit_seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                raise TrialFailed(f"it did not answer in {self.limit_seconds} s") from None
            output.seek(0)
            errors.seek(0)
            answers = output.read().splitlines()
            last_words = " ".join(errors.read().decode(errors="replace").splitlines()[-2:])
        if status or not answers:
            raise TrialFailed(f"it {child.describe_ending(status)}{': ' if last_words else ''}{last_words}")
        outcome = json.loads(answers[-1])
        if "error" in outcome:
            raise TrialFailed(outcome["error"])
        return outcome["answer"], last_words
