"""The MPI libraries that the tests run on."""

from dataclasses import dataclass

from support.programs import BIN, HPCPROF, build, need, run


@dataclass(frozen=True)
class Mpi:
    name: str
    cc: str
    launcher: str
    abi: str
    fortran: str = ""
    slurm_plugin: str = ""

    def build(self, folder, source, *flags):
        compiler = self.fortran if source.endswith("90") else self.cc
        return build(folder / f"{source.split('.')[0]}-{self.name}", source, *flags, compiler=compiler)

    def launch(self, ranks):
        return [need(self.launcher), "-n", ranks]

    def record(self, folder, ranks, *command, **options):
        return run(*self.launch(ranks), HPCPROF, "-o", folder, *command, **options)


WHEEL = Mpi("wheel", str(BIN / "mpicc"), str(BIN / "mpiexec"), "MPICH")
STANDARD = Mpi("standard-abi", str(BIN / "mpicc_abi"), str(BIN / "mpiexec"), "standard")
OPEN_MPI = Mpi("openmpi", "mpicc.openmpi", "mpirun.openmpi", "Open MPI", "mpifort.openmpi", "pmix")
MPICH = Mpi("mpich", "mpicc.mpich", "mpiexec.mpich", "MPICH", "mpifort.mpich", "pmi2")
SYSTEM = [OPEN_MPI, MPICH]
ALL = [WHEEL, STANDARD, *SYSTEM]
