"""A JSON file's bytes as UTF-8, however it was saved."""

import codecs
from collections.abc import Generator
from contextlib import closing

from hpcprof.importers.source import Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _wide_encoding(source: Source) -> str | None:
    return next((name for mark, name in _MARKS if source.head.startswith(mark)), None)


def head(source: Source) -> bytes:
    """`source.head` from the first byte of the document itself."""
    encoding = _wide_encoding(source)
    text = source.head.decode(encoding, "replace").encode() if encoding else source.head
    return text.removeprefix(codecs.BOM_UTF8).lstrip()


def blocks(source: Source, size: int) -> Generator[bytes, None, None]:
    encoding = _wide_encoding(source)
    with source.open() as stream:
        read = iter(lambda: stream.read(size), b"")
        yield from map(str.encode, codecs.iterdecode(read, encoding, "replace")) if encoding else read


def describe_place(source: Source, offset: int) -> str:
    """Reads the file again, so that a sound one does not pay for counting lines."""
    line, left = 1, offset
    with closing(blocks(source, 1 << 20)) as text:
        while left > 0 and (block := next(text, b"")):
            line += block.count(b"\n", 0, left)
            left -= len(block)
    return f"line {line:,}, byte {offset:,}"
