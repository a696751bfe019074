"""Builds the programs, records each with the installed hpcprof, and prints the table. The argument is a new folder."""

import os
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import hpcprof
from gpu_check import checks, table, vendors
from gpu_check.recording import Recording, printed_facts
from gpu_check.table import FAIL, MEASURED, SKIP, Result
from hpcprof.errors import HpcprofError
from hpcprof.record.options import OPTIONS
from hpcprof.record.sensors.library import MAKERS

_LIMIT_SECONDS = 120


class Failed(Exception):
    pass


class Missing(Exception):
    pass


class Session:
    def __init__(self, vendor: vendors.Vendor, folder: Path) -> None:
        self.vendor, self.folder = vendor, folder.absolute()
        self.versions = {
            "hpcprof": hpcprof.__version__,
            "system": f"{platform.platform()}, Python {platform.python_version()}",
        }
        self._runs: dict[str, Recording] = {}

    def results(self) -> Iterator[Result]:
        for name, check in checks.CHECKS.items():
            try:
                yield from check(self._record(name), self.vendor)
            except Missing as error:
                yield Result(name, SKIP, str(error))
            except (Failed, HpcprofError) as error:
                yield Result(name, FAIL, str(error))
        if self._runs:
            yield from checks.losses(self._runs)
        if "launches" in self._runs:
            yield from self._costs(float(self._runs["launches"].facts["launch_ns"]))

    def build(self, name: str, *flags: str) -> Path:
        program = self.folder / f"{name}.bin"
        if not program.exists():
            compiler = self.vendor.find_program(self.vendor.compiler)
            if not compiler:
                raise Missing(f"no {self.vendor.compiler} on PATH or in {self.vendor.home}")
            lines = self._execute("compiler", compiler, "--version").splitlines()
            self.versions["compiler"] = next((line for line in lines if "release" in line or "version" in line), "")
            source = vendors.PROGRAMS / f"{name}.cu"
            runtime = f"-L{Path(compiler).parents[1] / 'lib'}"  # nvcc from a wheel looks only in lib64
            self._execute(f"build-{name}", compiler, "-O2", *self.vendor.flags, source, "-o", program, *flags, runtime)
        return program

    def _command(self, name: str) -> list[str | Path]:
        if name == "collective":
            if (flags := self.vendor.collectives_flags()) is None:
                raise Missing(f"no {self.vendor.collectives}: set {self.vendor.collectives}_HOME")
            return [self.build(name, *flags)]
        if name == "sensors":
            maker = MAKERS[self.vendor.maker]
            try:
                library = maker.load()
                self.versions["sensors"] = f"{maker.title} {library.version() if library else 'not found'}"
            except Exception as error:
                raise Failed(f"{maker.title}: {error}") from error
            if not library:
                raise Missing(f"no {maker.title}")
        return [self.build("cases"), name]

    def _record(self, name: str) -> Recording:
        command = [sys.executable, "-m", "hpcprof", "-o", name, *self._command(name)]
        ends = (-signal.SIGABRT, 128 + signal.SIGABRT) if name == "abort" else (0,)
        run = Recording(self.folder / name, self._execute(name, *command, ends=ends))
        self.versions |= {key: run.facts[key] for key in ("gpu", "driver", "runtime") if key in run.facts}
        self.versions |= run.info.libraries
        for sentence in run.info.warnings:
            if self.vendor.no_tracer in sentence:
                raise Missing(sentence)
        self._runs[name] = run
        return run

    def _costs(self, recorded_ns: float) -> Iterator[Result]:
        try:
            plain_ns = self._time_launches("plain")
        except Failed as error:
            yield Result("time per launch", FAIL, str(error))
            return
        yield Result("time per launch", MEASURED, f"{plain_ns:.0f} ns")
        yield Result("added by hpcprof", MEASURED, f"{recorded_ns - plain_ns:.0f} ns")
        tool, *options = self.vendor.profiler
        if path := self.vendor.find_program(tool):
            separator = ["--"] if self.vendor is vendors.AMD else []
            try:
                detail = f"{self._time_launches(tool, path, *options, tool, *separator) - plain_ns:.0f} ns"
            except Failed as error:  # no fault of hpcprof's
                detail = f"unknown: {error}"
            yield Result(f"added by {tool}", MEASURED, detail)

    def _time_launches(self, label: str, *wrapper: str) -> float:
        facts = printed_facts(self._execute(label, *wrapper, *self._command("launches")))
        if "launch_ns" not in facts:
            raise Failed(f"the program printed no time; see {label}.out")
        return float(facts["launch_ns"])

    def _execute(self, label: str, *command: str | Path, ends: tuple[int, ...] = (0,)) -> str:
        """Returns the output. It goes to files, for which nobody waits as for a pipe that a stray child holds."""
        options = {option.variable for option in OPTIONS}  # the checks are for hpcprof's defaults
        environment = {name: value for name, value in os.environ.items() if name not in options}
        output, errors = self.folder / f"{label}.out", self.folder / f"{label}.err"
        try:
            with output.open("w") as out, errors.open("w") as err:
                status = subprocess.call(
                    command, stdout=out, stderr=err, cwd=self.folder, env=environment, timeout=_LIMIT_SECONDS
                )
        except subprocess.TimeoutExpired:
            raise Failed(f"{label} did not end in {_LIMIT_SECONDS} s") from None
        if status not in ends:
            last_lines = errors.read_text(errors="replace").splitlines()[-3:]
            raise Failed(f"{label} ended with status {status}: {' '.join(last_lines)}")
        return output.read_text(errors="replace")


def check(vendor: vendors.Vendor, folder: Path) -> int:
    folder.mkdir(parents=True)
    session = Session(vendor, folder)
    results = list(session.results())
    print(table.render(session.versions, results))
    print(f"The recordings and the programs' output are in {session.folder}", file=sys.stderr)
    return table.exit_status(results)


if __name__ == "__main__":
    found = vendors.present()
    sys.exit(check(found, Path(sys.argv[1])) if found else "gpu-check: this node has no GPU that you may use")
