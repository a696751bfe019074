"""NVIDIA's CUPTI wheels, which .ci/run puts in build/cupti, and the stand-ins that are built with their headers."""

import functools
import re
import shutil
import tempfile
from pathlib import Path

from support.programs import APPS, HPCPROF, ROOT, missing, need, run
from support.recorded import ranks_in

DOUBLES = ROOT / "tests/doubles"
RELEASES = ("12.0", "12.9", "13.0")
NEWEST = "13.5"  # it walks no buffer without a driver
_RECORDS = ("Kernel", "Memcpy", "MemcpyPtoP", "Memset", "Memory", "UnifiedMemoryCounter", "Overhead")


class Release:
    def __init__(self, name):
        wheels = ROOT / "build/cupti" / name
        self.major = int(name.split(".")[0])
        self.soname = f"libcupti.so.{self.major}"
        self.real = next(wheels.glob(f"nvidia/*/lib/{self.soname}"), None) or missing(f"CUPTI {name} in build/cupti")
        self.headers = self.real.parents[1] / "include"
        self._scratch = tempfile.TemporaryDirectory(prefix="hpcprof-cuda-")
        self.folder = Path(self._scratch.name)
        self.includes = [f"-I{path}" for path in (self.folder, DOUBLES, *sorted(wheels.glob("nvidia/*/include")))]
        (self.folder / "newest_records.inc").write_text(self._newest_records())
        (self.folder / "callback_names.inc").write_text(
            "".join(
                f'{{CUPTI_CB_DOMAIN_{domain}_API, {number}, "{name}"}},\n' for domain, number, name in self.callbacks
            )
        )

    @functools.cached_property
    def callbacks(self):
        """Domain, id and name."""
        text = "".join((self.headers / f"cupti_{domain}_cbid.h").read_text() for domain in ("runtime", "driver"))
        found = re.findall(r"CUPTI_(RUNTIME|DRIVER)_TRACE_CBID_([_a-z]\w+)\s*=\s*(\d+)", text)
        return [(domain, int(number), name) for domain, name, number in found]

    def _newest_records(self):
        text = (self.headers / "cupti_activity.h").read_text()
        newest = {
            name: max(re.findall(rf"}}\s*CUpti_Activity{name}(\d*);", text), key=lambda number: int(number or 1))
            for name in _RECORDS
        }
        return "".join(f"using {name} = CUpti_Activity{name}{number};\n" for name, number in newest.items())

    def compile(self, source, *flags):
        run(need("c++"), "-std=c++17", *self.includes, source, *flags, cwd=self.folder)

    @functools.cached_property
    def driver(self):
        path = self.folder / "libcuda.so.1"
        self.compile(DOUBLES / "cuda_driver.cpp", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-ldl", "-o", path)
        return path

    @functools.cached_property
    def cupti(self):
        """The stand-in, in a folder where nothing looks for it."""
        path = self.folder / "cupti" / self.soname
        path.parent.mkdir()
        flags = ("-shared", "-fPIC", f"-Wl,-soname,{self.soname}", f'-DREAL_CUPTI="{self.real}"')
        self.compile(DOUBLES / "cupti.cpp", *flags, self.driver, f"-Wl,-rpath,{self.folder}", "-ldl", "-o", path)
        return path

    @functools.cached_property
    def program(self):
        path = self.folder / "cuda_cases"
        flags = (f'-DCUPTI_SONAME="{self.soname}"', "-pthread", "-rdynamic", f"-Wl,-rpath,{self.folder}")
        self.compile(APPS / "cuda_cases.cpp", *flags, self.driver, "-ldl", "-o", path)
        return path

    def place_cupti(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(self.cupti, folder))

    def record(self, folder, case, *options, env=None):
        """The rank, with what the program printed as its `result`."""
        env = {"HPCPROF_CUPTI": self.cupti, **(env or {})}
        result = run(HPCPROF, "-o", folder, *options, self.program, case, env=env)
        (rank,) = ranks_in(folder)
        rank.result = result
        return rank


release = functools.cache(Release)
