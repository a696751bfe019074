from spack.package import depends_on, version
from spack_repo.builtin.build_systems.python import PythonPackage


class PyMsgspec(PythonPackage):
    """Fast JSON with validation. Spack has no recipe for it."""

    pypi = "msgspec/msgspec-0.19.0.tar.gz"

    version("0.19.0", sha256="604037e7cd475345848116e89c553aa9a233259733ab51986ac924ab1b976f8e")

    depends_on("c", type="build")
    depends_on("py-setuptools", type="build")
    depends_on("python@3.9:3.13", type=("build", "link", "run"))
