"""An export appears whole or not at all, and replaces nothing but an earlier export."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.exporters import FORMATS, Format

_CONTENTS = ".hpcprof-export"  # the size and the time of each file in a folder


def is_one_file(path: Path, kind: Format) -> bool:
    return kind.file_suffix is not None and path.name.lower().endswith(kind.file_suffix)


def resolved(path: Path) -> Path:
    """What is checked must be what is written, and `missing/../run` does not exist although `run` does."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise HpcprofError(f"{path} is a link that leads back to itself")
    return target


def check(path: Path, kind: Format) -> None:
    if not path.exists():
        return
    if path.is_dir() == is_one_file(path, kind):
        has, needs = ("a folder", "one file") if path.is_dir() else ("a file", "a folder")
        raise HpcprofError(f"{path} is {has}, and this export is {needs}")
    if not (_holds_only_an_export(path) if path.is_dir() else _is_an_export(path)):
        raise HpcprofError(f"{path} holds something other than an export, which would be lost; name another with -o")


@contextmanager
def replacing(path: Path, kind: Format) -> Iterator[Path]:
    path = resolved(path)
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not is_one_file(path, kind):
            partial.mkdir()
        yield partial
        check(path, kind)
        if partial.is_dir():
            (partial / _CONTENTS).write_text(json.dumps(_files(partial)))
            _move_folder(partial, path)
        else:
            partial.replace(path)
    except OSError as error:
        raise HpcprofError(f"{path}: cannot write the export there ({error.strerror or error})") from error
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        elif partial.exists():
            partial.unlink()


def size_of(path: Path) -> int:
    return sum(size for size, _ in _files(path).values()) if path.is_dir() else path.stat().st_size


def _move_folder(partial: Path, target: Path) -> None:
    """A folder that exists stays the same one: a shell may be in it."""
    if not target.exists():
        partial.rename(target)
        return
    for entry in list(target.iterdir()):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    for entry in list(partial.iterdir()):
        shutil.move(entry, target)


def _files(folder: Path) -> dict[str, list[int]]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    found = {os.fspath(path.relative_to(folder)): path.lstat() for path in paths}
    return {name: [status.st_size, int(status.st_mtime)] for name, status in found.items() if name != _CONTENTS}


def _holds_only_an_export(folder: Path) -> bool:
    """And nothing that was edited since."""
    try:
        written = dict(json.loads((folder / _CONTENTS).read_text()))
        return all(written.get(name) == state for name, state in _files(folder).items())
    except (OSError, ValueError, TypeError):
        return not any(folder.iterdir())


def _is_an_export(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        head = stream.read(64)
    return not head or any(head.startswith(kind.signature) for kind in FORMATS.values() if kind.signature)
