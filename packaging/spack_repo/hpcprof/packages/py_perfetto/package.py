from spack.package import depends_on, version
from spack_repo.builtin.build_systems.python import PythonPackage


class PyPerfetto(PythonPackage):
    """Perfetto's trace format for Python. Spack has no recipe for it."""

    pypi = "perfetto/perfetto-0.59.1.tar.gz"

    version("0.59.1", sha256="afc0258041b6f06a9e6532c68791ef44abbe1e31651d1ca50122adf8ef70eb67")

    depends_on("py-setuptools@61:", type="build")
    depends_on("py-protobuf@6.31.1:", type=("build", "run"))
