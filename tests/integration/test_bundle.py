"""The bundle works wherever it is, and in an image that has nothing for it but glibc."""

import re
import signal
from pathlib import Path

import pytest
from support import late_job
from support.images import FOR_MPI, add_basics, bundle, copy_tree, in_container, make_image, place
from support.mpis import MPICH, SYSTEM, WHEEL
from support.programs import BIN, ROOT, build, missing, need, run
from support.recorded import ranks_in

INSIDE = "/hpcprof/bin/hpcprof"
TOOLS = ROOT / "build/bundle/tools"
BOTH_MPIS = pytest.mark.parametrize("mpi", SYSTEM, ids=lambda mpi: mpi.name)
# Containers with a pid namespace each cannot read each other's memory.
APART = {"UCX_TLS": "self,sysv", "OMPI_MCA_btl": "self,tcp", "MPIR_CVAR_NOLOCAL": 1, "PMIX_MCA_gds": "hash"}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    def image(mpi):
        folder = tmp_path_factory.mktemp(mpi.name)
        program = mpi.build(folder, "late_rank.c").rename(folder / "app")
        return make_image(folder / "image", [program, Path("/bin/sh")], mpi)

    bundle()
    return {mpi: image(mpi) for mpi in SYSTEM}


@pytest.fixture(scope="module")
def old_image(tmp_path_factory):
    """glibc 2.28 itself, and programs built for it. MPICH's wheel is an MPI that runs there."""
    bundle()
    sysroot = next(TOOLS.glob("*/sysroot"), None) or missing("the toolchain of `make bundle`")
    root = copy_tree(sysroot / "lib64", tmp_path_factory.mktemp("old") / "image/lib64").parent
    copy_tree(root / "lib64", root / "lib")
    (compiler,) = TOOLS.glob("bin/*-linux-gnu-gcc")
    (root / "bin").mkdir()
    library = build(
        root / "lib64/libfake.so", "fake_mpi.c", "-shared", "-fPIC", "-Wl,-soname,libfake.so", compiler=compiler
    )
    build(root / "bin/fake", "fake_mpi.c", "-DPROGRAM", library, "-ldl", compiler=compiler)
    prefix = Path(need(WHEEL.cc)).parents[1]
    mpi = [f"-I{prefix}/include", prefix / "lib/libmpi.so.12", "-Wl,--allow-shlib-undefined,-rpath,/mpi"]
    build(root / "bin/app", "late_rank.c", *mpi, compiler=compiler)
    for needed in re.findall(rf"=> ({re.escape(str(prefix))}/\S+)", run("ldd", prefix / "lib/libmpi.so.12").stdout):
        place(needed, root / "lib64" / Path(needed).name)
    place(prefix / "lib/libmpi.so.12", root / "mpi/libmpi.so.12")
    place(TOOLS / "lib/libgcc_s.so.1", root / "lib64/libgcc_s.so.1")
    place(sysroot / "usr/bin/getconf", root / "bin/getconf")
    place(prefix / "bin/mpiexec.hydra", root / "bin/mpiexec")
    place(prefix / "bin/hydra_pmi_proxy", root / "bin/hydra_pmi_proxy")
    add_basics(root)
    return root


def merge_inside(image, output):
    merged = run(*in_container(image, output, bundle(), {}), INSIDE, "merge", "/out", "--scratch", "/out")
    late_job.check_report(output, merged.stdout)
    return merged.stderr


@BOTH_MPIS
def test_a_job_in_one_container(images, tmp_path, mpi):
    container = in_container(images[mpi], tmp_path, bundle(), FOR_MPI)
    recorded = run(*container, *mpi.launch(2), INSIDE, "-o", "/out", "/bin/app", *late_job.ARGUMENTS)
    assert recorded.stderr == merge_inside(images[mpi], tmp_path) == ""
    alone = (tmp_path / "report.json").read_text()
    (tmp_path / "report.json").unlink()
    assert run(*container, *mpi.launch(2), INSIDE, "merge", "/out").stderr == ""  # or it says that one task did all
    assert (tmp_path / "report.json").read_text() == alone


@BOTH_MPIS
def test_a_container_for_each_rank_twice_into_one_folder(images, tmp_path, mpi):
    session = tmp_path / "session"  # where Open MPI's ranks find their launcher
    session.mkdir()
    (images[mpi] / session.relative_to("/")).mkdir(parents=True)
    container = [*in_container(images[mpi], tmp_path / "out", bundle()), "--bind", session, session]
    for steps in (3, late_job.ARGUMENTS[1]):
        command = [*mpi.launch(2), *container, INSIDE, "-o", "/out", "/bin/app", late_job.ARGUMENTS[0], steps]
        assert "hpcprof" not in run(*command, env={**APART, "TMPDIR": session}).stderr
    merge_inside(images[mpi], tmp_path / "out")


def test_on_glibc_2_28(old_image, tmp_path):
    container = in_container(old_image, tmp_path, bundle(), FOR_MPI)
    assert run(*container, "/bin/getconf", "GNU_LIBC_VERSION").stdout == "glibc 2.28\n"
    command = [*container, "/bin/mpiexec", "-n", 2, INSIDE, "-o", "/out", "/bin/app", *late_job.ARGUMENTS]
    assert run(*command).stderr == merge_inside(old_image, tmp_path) == ""
    for kind in ("perfetto", "otf2"):
        assert (
            "Wrote 44 events"
            in run(*container, INSIDE, "export", "/out", "--format", kind, "-o", f"/out/{kind}").stdout
        )


def test_the_hooks_on_old_glibc_and_with_an_old_program_on_new(old_image, tmp_path):
    """dlsym and dlopen were in libdl then, under other versions. The program prints whose function it was given."""
    old = run(
        *in_container(old_image, tmp_path, bundle()), INSIDE, "-o", "/out", "/bin/fake", "/lib64/libfake.so", status=42
    )
    library = old_image / "lib64/libfake.so"
    for hpcprof in (bundle() / "bin/hpcprof", BIN / "hpcprof"):
        loading = ["env", f"LD_PRELOAD={library}", hpcprof, "-o", tmp_path]
        new = run(*loading, old_image / "bin/fake", library, status=42)
        for result in (old, new):
            assert [Path(line).name for line in result.stdout.splitlines()] == ["libhpcprof.so"] * 2


def test_nothing_in_it_asks_for_more_than_glibc_2_28():
    files = [*bundle().glob("bin/*"), *bundle().glob("libexec/*"), *bundle().glob("**/native/*")]
    files += [file for file in bundle().rglob("*.so*") if re.search(r"\.so[.\d]*$", file.name)]
    minors = re.findall(r"Name: GLIBC_2\.(\d+)", run(need("readelf"), "--version-info", *files).stdout)
    assert 17 <= max(map(int, minors)) <= 28
    in_application = [*bundle().glob("**/hpcprof/native/*"), *bundle().glob("**/hpcprof/_regions*.so")]
    headers = run("readelf", "--dynamic", *in_application).stdout
    assert not re.findall(r"RPATH|RUNPATH|libstdc|libgcc", headers)


def test_it_has_no_mpi():
    assert not [path for path in bundle().rglob("libmpi*.so*") if path.parent.name != "native"]


def test_the_doctor_records_and_takes_stacks_in_an_image(images, tmp_path):
    findings = run(*in_container(images[MPICH], tmp_path, bundle(), {}), INSIDE, "doctor", "-o", "/out").stdout
    assert "100,000 of 100,000 events" in findings and re.search(r"^stacks +ok", findings, re.M)


def test_staged_under_a_name_with_a_space_it_writes_nothing_there(tmp_path):
    staged = copy_tree(bundle(), tmp_path / "node disk/the bundle")
    before = {file: file.stat().st_mtime_ns for file in staged.rglob("*")}
    program, hpcprof = MPICH.build(tmp_path, "late_rank.c"), staged / "bin/hpcprof"
    hostile = {"PYTHONHOME": "/nowhere", "HPCPROF_PYTHON": "/nowhere/python"}
    assert (
        run(*MPICH.launch(2), hpcprof, "-o", tmp_path / "out", program, *late_job.ARGUMENTS, env=hostile).stderr == ""
    )
    late_job.check_report(tmp_path / "out", run(hpcprof, "merge", tmp_path / "out", env=hostile).stdout)
    assert {file: file.stat().st_mtime_ns for file in staged.rglob("*")} == before

    hpcprof = staged.rename(tmp_path / "a:b") / "bin/hpcprof"
    result = run(hpcprof, "-o", tmp_path / "none", "echo", "done")
    assert result.stdout == "done\n" and "a path with ':' in it" in result.stderr and "ld.so" not in result.stderr


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", 128 + signal.SIGTERM)])
def test_as_process_1(images, tmp_path, script, status):
    container = [*in_container(images[MPICH], tmp_path, bundle(), {}), "--as-pid-1"]
    assert run(*container, INSIDE, "-o", "/out", "/bin/sh", "-c", script, status=status).stderr == ""
    assert ranks_in(tmp_path)[0].info.exit_code == status


def test_without_proc_the_job_runs_and_is_told_why(images, tmp_path):
    container = [*in_container(images[MPICH], tmp_path, bundle(), {}), "--tmpfs", "/proc"]
    result = run(*container, INSIDE, "-o", "/out", "/bin/sh", "-c", "echo done")
    assert result.stdout == "done\n" and "a container needs /proc mounted" in result.stderr


def test_in_an_image_with_only_part_of_glibc_the_job_runs_and_is_told_why(tmp_path):
    image = make_image(tmp_path / "image", [Path("/bin/sh")])
    next(image.rglob("libdl.so.2")).unlink()
    result = run(*in_container(image, tmp_path / "out", bundle(), {}), INSIDE, "/bin/sh", "-c", "echo done")
    assert result.stdout == "done\n" and "libdl.so.2 is missing" in result.stderr


def test_the_advice_from_outside_can_be_typed(images, tmp_path):
    output = tmp_path / "out"
    outside = run(bundle() / "bin/hpcprof", "-o", tmp_path, *in_container(images[MPICH], output), "/bin/sh", "-c", ":")
    typed = outside.stderr.split("`")[1].replace("OPTIONS", f"--ro-bind {images[MPICH]} / --dev /dev")
    run("sh", "-c", typed.replace("DIR", str(output)).replace("APP", "/bin/app 0 5"))
    assert ranks_in(output)[0].counts("mpi_api")["MPI_Allreduce"] == 5
