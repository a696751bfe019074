"""Images for containers: folders that hold a few programs and their libraries, and nothing else."""

import os
import re
import shutil
from pathlib import Path

from support.programs import missing, need, run

LIBRARIES = Path(f"/usr/lib/{os.uname().machine}-linux-gnu")
MOUNT_POINTS = ("proc", "dev", "sys", "out", "hpcprof", "etc")
_OF_GLIBC = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1")

# What each of Debian's MPI libraries opens or starts, which ldd does not show.
_MPI_FILES = {
    "openmpi": ["/usr/bin/orted", LIBRARIES / "openmpi/lib", LIBRARIES / "pmix2", "/usr/share/openmpi", "/etc/openmpi"],
    "mpich": ["/usr/bin/hydra_pmi_proxy"],
}

# The launchers' own settings, from conftest.py, for a container with a clean environment and no /tmp.
FOR_MPI = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "UCX_", "HYDRA_"))}
FOR_MPI |= {"PATH": "/bin:/usr/bin", "TMPDIR": "/dev/shm", "OMPI_MCA_plm": "isolated"}
FOR_MPI["UCX_TLS"] = "self,sm"  # with tcp, MPICH 4.0 at times hangs in MPI_Finalize there


def bundle():
    """The one that `make bundle` built. It is named, and not looked for, so that an old one is never tested."""
    return Path(os.environ.get("TEST_BUNDLE") or missing("TEST_BUNDLE, the folder of a bundle,")).resolve()


def copy_tree(source, target):
    """As a user's copy would be: without the files' times."""
    return Path(shutil.copytree(source, target, copy_function=shutil.copy, dirs_exist_ok=True))


def make_image(root, programs, mpi=None):
    """`programs` go in /bin."""
    files = [*programs, *([need(mpi.launcher), *_MPI_FILES[mpi.name]] if mpi else [])]
    files = [file for path in map(Path, files) for file in (path.rglob("*") if path.is_dir() else [path])]
    files = [file for file in files if file.is_file() and file.suffix not in (".a", ".mod")]
    files += [Path("/lib", LIBRARIES.name, name) for name in _OF_GLIBC]
    needed = re.findall(r"\s(/\S+) \(0x", run("ldd", *files, status=None).stdout)
    for file in {*files, *map(Path, needed)}:
        place(file, root / "bin" / file.name if file in programs else root / file.relative_to("/"))
    add_basics(root)
    return root


def add_basics(root):
    for name in MOUNT_POINTS:
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    (root / "etc/passwd").write_text(f"user:x:{os.getuid()}:{os.getgid()}::/out:/bin/sh\n")
    (root / "etc/group").write_text(f"user:x:{os.getgid()}:\n")
    assert not [path for path in root.rglob("*") if "python" in path.name]


def place(file, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)


def in_container(image, output, hpcprof=None, variables=None):
    """The start of a command: read-only but for /out, with its own pid namespace.

    With `variables`, the environment has nothing else.
    """
    output.mkdir(exist_ok=True)
    words = [need("bwrap"), "--unshare-pid", "--die-with-parent", "--ro-bind", image, "/", "--bind", output, "/out"]
    words += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys", "--chdir", "/"]
    words += ["--ro-bind", hpcprof, "/hpcprof"] if hpcprof else []
    if variables is not None:
        words += ["--clearenv", *(word for name in variables for word in ("--setenv", name, variables[name]))]
    return words
