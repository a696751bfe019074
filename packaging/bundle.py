"""Builds the bundle: one folder with hpcprof and its own Python, which works anywhere with glibc 2.28 or later."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build/bundle"
TOOLS = WORK / "tools"
MANIFEST = "bundle.txt"  # by which the probes know a bundle too

GLIBC = (2, 28)
VERSION = "3.11"  # the newest Python for which every dependency has a wheel
PYTHON = f"python{VERSION}"
MACHINE = platform.machine()
CONDA_PLATFORM = "linux-64" if MACHINE == "x86_64" else f"linux-{MACHINE}"
TOOL_PREFIX = f"{MACHINE}-conda-linux-gnu-"

_OF_GLIBC = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|rt|util)\.so\.\d")
_OF_MPI = re.compile(r"libmpi(_abi)?\.so\.\d+")  # mpi4py loads the one of its modules that fits the MPI it finds
_UNUSED = (
    *("__pycache__", "site-packages", "test", "config-3*", "ensurepip", "idlelib", "lib2to3", "pydoc_data"),
    *("tkinter", "_tkinter.*", "turtle*", "curses", "_curses*", "readline.*", "nis.*", "_test*"),
)


class BundleError(Exception):
    pass


def run(*command: str | Path, **variables: str) -> str:
    """Apart from the settings that would bring the host's Python packages or libraries into the build."""
    foreign = re.compile(r"PYTHON\w+|C(XX|PP)?FLAGS|LDFLAGS|\w*(INCLUDE|LIBRARY|RUN|PREFIX)_PATH|CPATH|PIP_USER")
    environment = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
    environment |= {"LC_ALL": "C.UTF-8", "PYTHONNOUSERSITE": "1", "PIP_ROOT_USER_ACTION": "ignore", **variables}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def pip(*arguments: str | Path, **variables: str) -> None:
    run(TOOLS / "bin" / PYTHON, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments, **variables)


def fetch_tools() -> None:
    glibc = "{}.{}".format(*GLIBC)
    packages = [f"python={VERSION}", "pip", f"gxx_impl_{CONDA_PLATFORM}=14", f"sysroot_{CONDA_PLATFORM}={glibc}"]
    stamp = TOOLS / "complete"
    if stamp.exists() and stamp.read_text() == str([TOOLS, *packages]):
        return
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not conda:
        raise BundleError("its Python and its compiler come from conda-forge: put micromamba, mamba or conda on PATH")
    shutil.rmtree(WORK, ignore_errors=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    run(conda, "create", "--quiet", "--yes", "--prefix", TOOLS, *channel, *packages, CONDA_OVERRIDE_GLIBC=glibc)
    # The compiler would make all that it links search this folder, on every rank of every job.
    (specs,) = TOOLS.glob("lib/gcc/*/*/specs")
    text = specs.read_text()
    specs.unlink()  # it may be a hard link into the package cache
    specs.write_text(re.sub(r"%\{!static:-rpath [^}]*\}", "", text))
    stamp.write_text(str([TOOLS, *packages]))


def build_wheel() -> Path:
    folder = WORK / "wheel"
    shutil.rmtree(folder, ignore_errors=True)
    compilers = {"CC": str(TOOLS / f"bin/{TOOL_PREFIX}gcc"), "CXX": str(TOOLS / f"bin/{TOOL_PREFIX}g++")}
    pip("wheel", "--no-deps", f"--wheel-dir={folder}", ROOT, **compilers)
    (wheel,) = folder.iterdir()
    return wheel


def install_packages(bundle: Path, wheel: Path) -> None:
    """The Python is not in `bin`, so that putting that on PATH hides no other."""
    library = bundle / "lib" / PYTHON
    shutil.copytree(TOOLS / "lib" / PYTHON, library, ignore=shutil.ignore_patterns(*_UNUSED))
    place(TOOLS / "bin" / PYTHON, bundle / "libexec" / PYTHON)
    site = library / "site-packages"
    tags = ["linux", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC[1] + 1))]
    platforms = [f"--platform={tag}_{MACHINE}" for tag in tags]
    pip("install", "--no-compile", "--only-binary=:all:", *platforms, f"--target={site}", wheel)
    place(site / "bin/hpcprof", bundle / "bin/hpcprof")
    for unused in (site / "bin", site / "share", *site.glob("**/tests"), *site.glob("hpcprof-*/direct_url.json")):
        remove(unused)


def add_libraries(bundle: Path) -> list[Path]:
    """Copies in what the programs and modules need besides glibc, and checks that they ask no more of that."""
    waiting = list(native_files(bundle))
    present, added = {path.name for path in waiting}, []
    while waiting:
        path = waiting.pop()
        headers = run(TOOLS / f"bin/{TOOL_PREFIX}readelf", "--dynamic", "--version-info", "--wide", path)
        versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", headers)
        if any((int(major), int(minor)) > GLIBC for major, minor in versions) or "GLIBC_ABI_" in headers:
            raise BundleError("{} needs a glibc newer than {}.{}".format(path, *GLIBC))
        for name in re.findall(r"\(NEEDED\).*\[(.+)\]", headers):
            if name in present or _OF_GLIBC.fullmatch(name) or _OF_MPI.fullmatch(name):
                continue
            if not (source := TOOLS / "lib" / name).exists():
                raise BundleError(f"{path} needs {name}, which an image may lack")
            present.add(name)
            added.append(source)
            waiting.append(place(source, bundle / "lib" / name))
    return added


def native_files(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield path


def describe(bundle: Path, copied: list[Path]) -> None:
    """Lists the packages inside. Wheels carry their licences, and those of conda's packages are copied here."""
    names = {str(path.relative_to(TOOLS)) for path in copied}
    lines = [path.stem.replace("-", " ") for path in bundle.glob(f"lib/{PYTHON}/site-packages/*.dist-info")]
    for record in (json.loads(path.read_text()) for path in TOOLS.glob("conda-meta/*.json")):
        if names.intersection(record["files"]):
            lines.append(f"{record['name']} {record['version']} ({record.get('license')})")
            if (licences := Path(record.get("extracted_package_dir", TOOLS), "info/licenses")).is_dir():
                shutil.copytree(licences, bundle / "share/licenses" / record["name"])
    (bundle / MANIFEST).write_text("".join(f"{line}\n" for line in sorted(lines, key=str.lower)))


def compile_modules(bundle: Path) -> None:
    """A mount is often read-only, and a copy need not keep the times by which Python would check these."""
    never_imported = "/site-packages/(plotly|_plotly_utils|narwhals)/"
    options = ["-q", "-f", "-j0", "--invalidation-mode=unchecked-hash", "-x", never_imported, "-s", str(bundle)]
    run(bundle / "libexec" / PYTHON, "-I", "-B", "-m", "compileall", *options, bundle / "lib" / PYTHON)


def place(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def build(target: Path) -> None:
    if target.exists() and not (target / MANIFEST).exists() and (target.is_file() or any(target.iterdir())):
        raise BundleError(f"{target} exists and is not a bundle, so it is not replaced")
    fetch_tools()
    wheel = build_wheel()
    draft = WORK / "draft"
    remove(draft)
    install_packages(draft, wheel)
    describe(draft, [TOOLS / "bin" / PYTHON, *add_libraries(draft)])
    # Debugging information is most of these.
    of_conda = [*draft.glob("libexec/*"), *draft.glob("lib/*.so*"), *draft.glob(f"lib/{PYTHON}/lib-dynload/*.so")]
    run(TOOLS / f"bin/{TOOL_PREFIX}strip", "--strip-debug", *of_conda)
    compile_modules(draft)
    place(ROOT / "packaging/modulefile", draft / "share/modulefiles/hpcprof" / wheel.name.split("-")[1])
    remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(draft, target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an earlier bundle there is replaced")
    target = parser.parse_args().folder.resolve()
    try:
        build(target)
    except subprocess.CalledProcessError as error:
        print(f"{error.stdout}hpcprof: no bundle: `{' '.join(map(str, error.cmd))}` failed", file=sys.stderr)
        return 1
    except (BundleError, OSError) as error:
        print(f"hpcprof: no bundle: {error}", file=sys.stderr)
        return 1
    print(f"hpcprof: the bundle is {target}; its command is bin/hpcprof")
    return 0


if __name__ == "__main__":
    sys.exit(main())
