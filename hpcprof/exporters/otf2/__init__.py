"""OTF2, through the binding of its makers' library."""

from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.exporters.selection import Selection


def write(selection: Selection, path: Path) -> list[str]:
    try:
        import _otf2
    except ImportError as error:
        raise HpcprofError("--format otf2 needs the package otf2: pip install otf2") from error
    from hpcprof.exporters.otf2.archive import write_archive

    try:
        write_archive(selection, path)
    except _otf2.Error as error:
        raise OSError(error.description) from error
    return ["Open traces.otf2 in that folder with Vampir or ViTE."]
