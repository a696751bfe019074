"""ROCm's traces in the Common Trace Format. A trace is a folder, all of which is read through its `metadata` file."""

from collections.abc import Iterator

from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

NAME = "ROCm CTF"

_TEXT_START = b"/* CTF 1."
_VERSION_2_START = b"\x1e{"
_METADATA_NAMES = ("metadata", "metadata.gz")


def _in_either_order(magic: int) -> tuple[bytes, bytes]:
    return magic.to_bytes(4, "little"), magic.to_bytes(4, "big")


PACKED_METADATA_MAGIC = _in_either_order(0x75D11D57)
STREAM_MAGIC = 0xC1FC1FC1


def recognises(source: Source) -> bool:
    return _is_metadata(source) or _is_stream(source)


def read(source: Source, trace: Trace) -> None:
    if _is_stream(source):
        beside = (source.path.with_name(name) for name in _METADATA_NAMES)
        if not any(path.is_file() and _is_metadata(Source(path, source.scratch)) for path in beside):
            raise source.error("", "a CTF stream cannot be read without the file `metadata` that was written beside it")
        return

    from hpcprof.importers.formats.ctf import intervals, metadata, pairs
    from hpcprof.importers.formats.ctf.streams import Streams

    if source.head.startswith(_VERSION_2_START):
        raise source.error("", "it is CTF 2, and ROCm's tools write CTF 1.8")
    readers = {"rocprof": intervals.read, "barectf": pairs.read}
    description = metadata.read(source, readers.keys())
    streams = Streams(description, list(_streams_beside(source)), trace)
    if not streams.sources:
        raise source.error("", "there is no CTF stream in its folder")
    readers[str(description.environment["tracer_name"])](streams, trace)


def _is_metadata(source: Source) -> bool:
    if source.head.startswith(_VERSION_2_START):
        return b'"preamble"' in source.head[:256]
    return source.head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((_TEXT_START, *PACKED_METADATA_MAGIC))


def _is_stream(source: Source) -> bool:
    return source.head.startswith(_in_either_order(STREAM_MAGIC))


def _streams_beside(source: Source) -> Iterator[Source]:
    for path in sorted(source.path.parent.iterdir()):
        if path.is_file() and not path.name.startswith(".") and _is_stream(stream := Source(path, source.scratch)):
            yield stream
