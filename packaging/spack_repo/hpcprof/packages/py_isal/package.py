from spack.package import EnvironmentModifications, depends_on, version
from spack_repo.builtin.build_systems.python import PythonPackage


class PyIsal(PythonPackage):
    """Deflate through ISA-L. Spack's own recipe has only older versions."""

    pypi = "isal/isal-1.7.2.tar.gz"

    version("1.7.2", sha256="c6a4f6652590ca238a864648f9933b366fa5ae664df56c5e5862ff29dd0c69db")

    depends_on("c", type="build")
    depends_on("py-setuptools@64:", type="build")
    depends_on("py-versioningit@1.1:", type="build")
    depends_on("libisal@2.31:")
    depends_on("python@3.8:", type=("build", "link", "run"))

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("PYTHON_ISAL_LINK_DYNAMIC", "true")
