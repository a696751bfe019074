from pathlib import Path

from spack.package import depends_on, requires, run_after, variant, version
from spack_repo.builtin.build_systems.python import PythonPackage


class Hpcprof(PythonPackage):
    """Profiles every rank of an unmodified MPI and GPU program, and shows which one made the others wait."""

    git = Path(__file__).resolve().parents[5].as_uri()  # the clone that this file is in

    version("main", branch="main")

    variant("mpi", default=True, description="Merge on many nodes. Recording needs no MPI at build time")
    variant("otf2", default=False, description="Export to OTF2")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.18:", type="build")
    depends_on("py-pybind11@2.12:", type="build")
    depends_on("py-scikit-build-core@0.10:", type="build")

    depends_on("python@3.10:", type=("build", "link", "run"))
    depends_on("py-h5py@3.12: ~mpi", type=("build", "run"))  # a parallel HDF5 would bring an MPI into the recorder
    depends_on("py-isal@1.6:", type=("build", "run"))
    depends_on("py-msgspec@0.18:", type=("build", "run"))
    depends_on("py-numpy@1.24:", type=("build", "run"))
    depends_on("py-nvidia-ml-py@12.570:", type=("build", "run"))
    depends_on("py-perfetto@0.16:", type=("build", "run"))
    depends_on("py-plotly@6:", type=("build", "run"))
    depends_on("py-pystack@1.7:", type=("build", "run"))
    depends_on("py-rich@13:", type=("build", "run"))
    depends_on("py-mpi4py@4.1:", type=("build", "run"), when="+mpi")
    depends_on("otf2@3.1:", type=("build", "run"), when="+otf2")

    @run_after("install")
    def list_dependencies(self) -> None:
        """Spack finds a package's dependencies through PYTHONPATH, which hpcprof leaves to the job."""
        python = self.python_spec.package
        prefixes = [spec.prefix for spec in self.spec.traverse(root=False, deptype="run")]
        folders = dict.fromkeys(Path(prefix, part) for prefix in prefixes for part in (python.platlib, python.purelib))
        lines = [f"{folder}\n" for folder in folders if folder.is_dir()]
        Path(self.prefix, python.platlib, "hpcprof-dependencies.pth").write_text("".join(lines))
