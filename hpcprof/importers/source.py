"""One file to import, whether or not it is compressed."""

import gzip
import io
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from isal import igzip, isal_zlib

from hpcprof.errors import HpcprofError, TraceError
from hpcprof.importers import limits

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

HEAD_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"


class Found(NamedTuple):
    path: Path
    named: bool  # by the user, and not merely inside a folder


def find_files(paths: Iterable[Path]) -> list[Found]:
    """Each file once, in the order of `paths`; within a folder by name, with numbers in their order."""
    found: dict[Path, Found] = {}
    for path in paths:
        if not path.exists():
            raise HpcprofError(f"{path}: no such file or folder")
        for item in _walk(path) if path.is_dir() else [Found(path, named=True)]:
            found.setdefault(item.path.resolve(), item)
    return list(found.values())


def _walk(folder: Path) -> Iterator[Found]:
    def natural(path: Path) -> list[tuple[int, str]]:
        return [(int(digits or -1), text) for digits, text in re.findall(r"([0-9]+)|([^0-9]+)", str(path))]

    for path in sorted(folder.rglob("*"), key=natural):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts):
            yield Found(path, named=False)


class Source:
    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self.scratch = scratch  # a folder that is removed after the import
        self.cut_short = False  # a compressed stream ended early; known once it has been read to there
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise TraceError(path, "", "not a regular file; save it to one first")
        self.stored_bytes = facts.st_size
        with path.open("rb") as file:
            self.compressed = file.read(2) == _GZIP_MAGIC

    @cached_property
    def head(self) -> bytes:
        """The first bytes of the content, by which a format knows its files."""
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Inflated(self), 1 << 16) if self.compressed else self.path.open("rb")

    def plain_path(self) -> Path:
        """For a reader that must seek."""
        if not self.compressed:
            return self.path
        with self.open() as stream, tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        return Path(copy.name)

    def error(self, place: str, cause: str) -> TraceError:
        return TraceError(self.path, place, cause)


class _Inflated(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._stream = igzip.IGzipFile(source.path, "rb")  # type: ignore[no-untyped-call]
        by_ratio = max(limits.RATIO_FROM_BYTES, limits.COMPRESSION_RATIO * source.stored_bytes)
        self._limit = min(limits.DECOMPRESSED_BYTES, by_ratio)
        self._given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        try:
            data = self._stream.read1(len(view))
        except EOFError:
            self._source.cut_short = True
            return 0
        except (gzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise self._source.error(f"byte {self._given:,}", f"the gzip stream is damaged ({error})") from None
        self._given += len(data)
        if self._given > self._limit:
            raise self._source.error(
                "", f"it decompresses to over {self._limit:,} bytes; unpack it first if it is a trace"
            )
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()
