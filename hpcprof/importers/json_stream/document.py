"""Walks the outer levels of a document, and has msgspec decode what is inside them.

    with open_document(source, trace) as document:
        for key in document.members():
            if key == "events":
                for events in document.slices(Event): ...
            elif key == "host":
                host = document.value(str)

A value that the caller does not take is passed over. A document that is cut short gives its whole values and a
warning, and the `with` block is left at that point, so whatever must still be done belongs after it.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import msgspec

from hpcprof._collector import json_boundary, keep_freed_memory
from hpcprof.importers import limits
from hpcprof.importers.json_stream import text
from hpcprof.importers.json_stream.repair import KEY, Invalid, RanOut, repaired, skip_space, too_deep, unexpected
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

T = TypeVar("T")

SLICE_BYTES = 1 << 20
_LOOK_AHEAD_BYTES = 1 << 16  # how a flawed string is read depends on what follows it
_REFUSALS = (msgspec.DecodeError, UnicodeDecodeError)


@contextmanager
def open_document(source: Source, trace: Trace) -> Iterator["Document"]:
    keep_freed_memory()  # or each slice's buffers are paged in anew
    with closing(text.blocks(source, SLICE_BYTES)) as blocks:
        document = Document(blocks)
        try:
            yield document
            document.expect_end()
        except RanOut:
            trace.warn("it is cut short; what comes before the cut was read")
        except Invalid as flaw:
            raise source.error(text.describe_place(source, document.passed + flaw.place), flaw.cause) from None
    if document.flaws:
        trace.warn(f"its JSON is not valid ({', '.join(sorted(document.flaws))}), and was repaired")


# Not strict, since a script that has rewritten a trace may give a whole number as 7.0 or "7".
decoder_for: Callable[[Any], "msgspec.json.Decoder[Any]"] = cache(partial(msgspec.json.Decoder, strict=False))


class Document:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.flaws: set[str] = set()
        self.passed = 0  # bytes before those that are held
        self._blocks = blocks
        self._text = next(blocks, b"")
        self._at = len(codecs.BOM_UTF8) if self._text.startswith(codecs.BOM_UTF8) else 0
        self._closers: list[bytes] = []

    def peek(self) -> bytes:
        """The first byte of the next value."""
        while (at := skip_space(self._text, self._at)) == len(self._text):
            self._at = at
            if not self._read_more():
                raise RanOut
        self._at = at
        return self._text[at : at + 1]

    def members(self) -> Iterator[str]:
        """The keys of an object. Take all of them, and all of a value or none of it."""
        for _ in self._items(b"{", b"}"):
            while not (key := KEY.match(self._text, self._at)):
                if isinstance(error := unexpected(self._text, self._at, "a key"), Invalid) or not self._read_more():
                    raise error
            self._at = key.end()
            yield from self._offer(key[1][1:-1].decode(errors="replace"))

    def elements(self) -> Iterator[int]:
        """Steps through an array whose elements are too large to decode whole."""
        for index, _ in enumerate(self._items(b"[", b"]")):
            yield from self._offer(index)

    def value(self, kind: type[T]) -> T:
        """The next value inside an object or array."""
        self.peek()
        end = self._boundary(0)
        decoded: T
        if end:
            try:
                decoded = decoder_for(kind).decode(self._text[self._at : end])
            except _REFUSALS:
                pass
            else:
                self._at = end
                return decoded
        mended, end = self._repaired()
        try:
            decoded = decoder_for(kind).decode(mended)
        except _REFUSALS as error:
            cause = re.sub(r" - at `\$\.?(.*)`", r" for \1", str(error)).replace("`", "")
            raise self.error(cause[:1].lower() + cause[1:]) from None
        self._at = end
        return decoded

    def slices(self, kind: type[T]) -> Iterator[list[T]]:
        """The elements of an array, about a megabyte of them at a time."""
        decoder = decoder_for(list[kind])  # type: ignore[valid-type]
        for _ in self._items(b"[", b"]"):
            if len(self._text) - self._at < SLICE_BYTES // 2:
                self._read_more()
            end = self._boundary(SLICE_BYTES)
            try:
                decoded = decoder.decode(b"".join((b"[", memoryview(self._text)[self._at : end], b"]")))
            except _REFUSALS:
                decoded = []
            if decoded:
                self._at = end
                yield decoded
            else:
                yield from self._one_by_one(kind)

    def error(self, cause: str) -> Exception:
        """To raise about the next value. The user is told its place."""
        return Invalid(self._at, cause)

    def expect_end(self) -> None:
        try:
            self.peek()
        except RanOut:
            return
        if self._text[self._at :].strip(b"\0\x1a \t\r\n"):
            raise self.error("not valid JSON: more follows the end of the document")

    def _one_by_one(self, kind: type[T]) -> Iterator[list[T]]:
        until = self.passed + self._at + SLICE_BYTES
        decoded: list[T] = []
        try:
            decoded.append(self.value(kind))
            while self.passed + self._at < until and self._next_item():
                decoded.append(self.value(kind))
        except RanOut:
            yield decoded
            raise
        yield decoded

    def _items(self, opener: bytes, closer: bytes) -> Iterator[None]:
        if self.peek() != opener:
            raise self.error(f"expected {'an object' if opener == b'{' else 'an array'}")
        if len(self._closers) == limits.NESTING:
            raise too_deep(self._at)
        self._at += 1
        self._closers.append(closer)
        more = self._pass_commas(0)
        while more:
            yield
            more = self._next_item()
        self._at += 1
        self._closers.pop()

    def _next_item(self) -> bool:
        if self.peek() not in (b",", self._closers[-1]):
            raise unexpected(self._text, self._at, f"',' or '{self._closers[-1].decode()}'")
        return self._pass_commas(1)

    def _pass_commas(self, due: int) -> bool:
        """Whether an item follows."""
        commas = 0
        while self.peek() == b",":
            self._at += 1
            commas += 1
        more = self.peek() != self._closers[-1]
        if commas > (due if more else 0):
            self.flaws.add("stray commas")
        return more

    def _offer(self, label: T) -> Iterator[T]:
        first = self.peek()
        before = self.passed + self._at
        yield label
        if self.passed + self._at != before:
            return
        if first not in (b"{", b"[") or self._boundary(0, read_more=False):
            self.value(msgspec.Raw)
        else:
            for _ in self.members() if first == b"{" else self.slices(msgspec.Raw):
                pass

    def _boundary(self, enough: int, read_more: bool = True) -> int:
        """Where at least one value ends, or 0."""
        while True:
            depth = limits.NESTING - len(self._closers)
            end, ran_out = json_boundary(self._text, self._at, self._at + enough, depth)
            if end or not ran_out or not read_more or not self._read_more():
                return end

    def _repaired(self) -> tuple[bytes, int]:
        while len(self._text) - self._at < _LOOK_AHEAD_BYTES and self._read_more():
            pass
        while True:
            try:
                mended, end, flaws = repaired(self._text, self._at, self._closers[-1], len(self._closers))
            except RanOut:
                if not self._read_more():
                    raise
            else:
                self.flaws |= flaws
                return mended, end

    def _read_more(self) -> bool:
        if len(self._text) - self._at > limits.FIELD_BYTES:
            raise self.error(f"a value of more than {limits.FIELD_BYTES >> 20} MiB")
        block = next(self._blocks, b"")
        if block:
            self.passed += self._at
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)
