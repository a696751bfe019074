"""Opens an archive in such a way that the library's memory is bounded, and that its errors are heard of."""

import ctypes
import errno
from pathlib import Path
from typing import Any

import _otf2
from _otf2.Config import conf

from hpcprof.reduce.wording import printable

_EVENT_CHUNK_BYTES, _DEFINITION_CHUNK_BYTES = 1 << 18, 1 << 22
_MOST_CHUNKS = 4  # of one writer; refusing it another makes it flush
# Takes user data, file, line, function and code; and then a format and its arguments, which are not needed.
_OnError = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 2, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_int)
# The binding declares these two with an argument missing. They take user data, file type, location and buffer data.
_BUFFER = ctypes.c_void_p, ctypes.c_uint8, ctypes.c_uint64, ctypes.c_void_p
_Allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, *_BUFFER, ctypes.c_uint64)
_FreeAll = ctypes.CFUNCTYPE(None, *_BUFFER, ctypes.c_bool)


class _MemoryCallbacks(ctypes.Structure):
    _fields_ = (("allocate", _Allocate), ("free_all", _FreeAll))


class Library:
    """The library keeps pointers to the callbacks, so this must outlive the archive."""

    def __init__(self, path: Path) -> None:
        if printable(str(path)) != str(path):
            raise OSError(errno.EINVAL, "the OTF2 library needs a path of printable UTF-8")
        self._errors: list[int] = []
        self._chunks: dict[tuple[int, int], list[Any]] = {}
        self._on_error = _OnError(self._note_error)
        self._flush = _otf2.FlushCallbacks(pre_flush=lambda *_: _otf2.FLUSH, post_flush=None)
        self._memory = _MemoryCallbacks(_Allocate(self._allocate), _FreeAll(self._free_all))
        conf.lib.OTF2_Error_RegisterCallback(self._on_error, None)
        chunks = _EVENT_CHUNK_BYTES, _DEFINITION_CHUNK_BYTES
        self.archive = _otf2.Archive_Open(
            str(path), "traces", _otf2.FILEMODE_WRITE, *chunks, _otf2.SUBSTRATE_POSIX, _otf2.COMPRESSION_NONE
        )
        _otf2.Archive_SetFlushCallbacks(self.archive, self._flush, None)
        conf.lib.OTF2_Archive_SetMemoryCallbacks(self.archive, ctypes.byref(self._memory), None)
        _otf2.Archive_SetSerialCollectiveCallbacks(self.archive)
        _otf2.Archive_SetCreator(self.archive, "hpcprof")

    def check(self) -> None:
        """After a failed write the library returns success, and may crash if it is used again."""
        if self._errors:
            raise OSError(_otf2.Error_GetDescription(_otf2.ErrorCode(self._errors[0])))

    def close(self) -> None:
        self.check()
        _otf2.Archive_Close(self.archive)
        self.check()
        conf.lib.OTF2_Error_RegisterCallback(None, None)

    def _note_error(self, data: Any, file: Any, line: int, function: Any, code: int) -> int:
        if code > 0:  # the others are warnings
            self._errors.append(code)
        return code

    def _allocate(self, data: Any, kind: int, location: int, own: Any, size: int) -> int | None:
        chunks = self._chunks.setdefault((kind, location), [])
        if len(chunks) == _MOST_CHUNKS:
            return None
        chunks.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(chunks[-1])

    def _free_all(self, data: Any, kind: int, location: int, own: Any, final: bool) -> None:
        self._chunks.pop((kind, location), None)
