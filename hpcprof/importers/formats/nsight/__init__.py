"""The SQLite export of Nsight Systems."""

import shlex

from hpcprof.importers.database import open_database, table_names
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

NAME = "Nsight Systems SQLite"

_REPORT_SUFFIXES = (".nsys-rep", ".qdrep")
_OWN_TABLES = ("CUPTI_ACTIVITY_KIND_", "NVTX_EVENTS", "TARGET_INFO_", "MPI_")


def recognises(source: Source) -> bool:
    tables = table_names(source)
    return _is_report(source) or ("StringIds" in tables and any(name.startswith(_OWN_TABLES) for name in tables))


def read(source: Source, trace: Trace) -> None:
    from hpcprof.importers.formats.nsight import cuda, mpi, nccl, nvtx, session

    if _is_report(source):
        if not any(source.path.with_suffix(suffix).is_file() for suffix in (".sqlite", ".sqlite.gz")):
            raise source.error(
                "",
                "only Nsight Systems can read its reports; import the .sqlite file that this makes: "
                f"nsys export --type sqlite --include-blobs=true {shlex.quote(str(source.path))}",
            )
        trace.skip("Nsight Systems reports, each of which has a .sqlite export beside it")
        return
    with open_database(source, trace) as database:
        export = session.Export(database, trace)
        names = nvtx.Names(export)
        mpi.find_ranks(export, names)
        export.choose_processes()
        ranges = nvtx.read(export, names)
        collectives = nccl.Calls(export, ranges)
        first_calls = cuda.read(export, collectives)
        collectives.write(first_calls)
        mpi.read(export)
        export.finish()


def _is_report(source: Source) -> bool:
    """NVIDIA does not document their content, so these alone are known by their names."""
    return source.path.suffix in _REPORT_SUFFIXES and not table_names(source)
