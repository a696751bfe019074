from spack.package import depends_on, version
from spack_repo.builtin.build_systems.python import PythonPackage


class PyPystack(PythonPackage):
    """Reads the stacks of a running process. Spack has no recipe for it."""

    pypi = "pystack/pystack-1.7.2.tar.gz"

    version("1.7.2", sha256="4e0dfc922ed04302f2efa3e4c42c394bc275506a19449c92edd2c92168544e0b")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("py-nanobind@1.8:", type="build")
    depends_on("py-scikit-build-core@0.4:", type="build")
    depends_on("elfutils")
    depends_on("python@3.10:", type=("build", "link", "run"))
