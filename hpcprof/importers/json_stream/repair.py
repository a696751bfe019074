"""Rewrites one value as valid JSON, where its flaws are those of a profiler that prints JSON without escaping it."""

import json
import re

from hpcprof.importers import limits

SPACE = re.compile(rb"[ \t\r\n]*")
KEY = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*){0,999}")\s*:')
_SCALAR = re.compile(rb"(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null)(?=[\s,\]}])")
_NOT_FINITE = re.compile(rb"[-+]?(?:nan(?:\(ind\))?|inf(?:inity)?)", re.IGNORECASE)
_UNFINISHED_WORD = re.compile(rb'(?:[-+.\w]*|"(?:[^"\\]|\\.){0,999}["\\]?\s*)\0*\Z')
# A quote ends a string only where what follows could follow one.
_STRING_END = {
    b"}": re.compile(rb'"(?=\s*(?:,\s*(?:"[^"\n]*"\s*:|\}|(?:"[^"]*"?\s*)?\Z)|\}\s*(?:[,\]}]|\Z)|\Z))'),
    b"]": re.compile(rb'"(?=\s*(?:,\s*(?:["\[\]{\-\d]|true|false|null|\Z)|\]\s*(?:[,\]}]|\Z)|\Z))'),
}
# A name that itself holds JSON defeats that rule. Kineto writes the `pid` right after it.
_NAME_BEFORE_PID = re.compile(rb'"((?:(?!"ph":).){0,65535}?)", "pid":', re.DOTALL)
# Signs that a string has swallowed its neighbours, which a repair would lose in silence.
_NEXT_FIELD = re.compile(rb'(?<!\\)"(?:(?:ph|cat|name|pid|tid|ts|dur|args)"\s*:|\s*\}\s*\{)')
_PIECE_OF_STRING = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|["\\\x00-\x1f]')


class RanOut(Exception):
    """The text ends inside the value."""


class Invalid(Exception):
    def __init__(self, place: int, cause: str) -> None:
        self.place = place
        self.cause = cause


def repaired(text: bytes, start: int, closer: bytes, depth: int) -> tuple[bytes, int, set[str]]:
    """The value, where it ends, and its flaws. `closer` is the bracket that will close its container."""
    try:
        return _Repair(text, start, names_end_at_pid=False).whole(closer, depth)
    except Invalid as first:
        try:
            return _Repair(text, start, names_end_at_pid=True).whole(closer, depth)
        except (Invalid, RanOut):
            raise first from None


def unexpected(text: bytes, place: int, wanted: str) -> Exception:
    if _UNFINISHED_WORD.match(text, place):
        return RanOut()
    found = text[place : place + 24].decode(errors="replace").split("\n")[0]
    return Invalid(place, f"not valid JSON: expected {wanted}, and found {found!r}")


def too_deep(place: int) -> Invalid:
    return Invalid(place, f"nested more than {limits.NESTING} levels deep")


class _Repair:
    def __init__(self, text: bytes, start: int, names_end_at_pid: bool) -> None:
        self._text = text
        self._at = start
        self._names_end_at_pid = names_end_at_pid
        self._flaws: set[str] = set()

    def whole(self, closer: bytes, depth: int) -> tuple[bytes, int, set[str]]:
        value = self._value(closer, depth)
        self._expect_end(closer)
        return value, self._at, self._flaws

    def _peek(self) -> bytes:
        self._at = skip_space(self._text, self._at)
        return self._text[self._at : self._at + 1]

    def _expect_end(self, closer: bytes) -> None:
        if self._peek() not in (b",", closer):
            raise unexpected(self._text, self._at, f"',' or '{closer.decode()}'")

    def _value(self, closer: bytes, depth: int) -> bytes:
        first = self._peek()
        if first in (b"{", b"["):
            return self._container(first, depth + 1)
        if first == b'"':
            return self._string(closer)
        if found := _SCALAR.match(self._text, self._at):
            self._at = found.end()
            return found[0]
        if found := _NOT_FINITE.match(self._text, self._at):
            self._flaws.add("numbers that are not finite")
            self._at = found.end()
        elif closer == b"}" and first in (b",", b"}"):
            self._flaws.add("keys without a value")
        else:
            raise unexpected(self._text, self._at, "a value")
        return b"null"

    def _container(self, opener: bytes, depth: int) -> bytes:
        if depth > limits.NESTING:
            raise too_deep(self._at)
        closer = b"}" if opener == b"{" else b"]"
        items: list[bytes] = []
        self._at += 1
        while (first := self._peek()) != closer:
            if first == b",":
                self._at += 1
                if not items or self._peek() in (b",", closer):
                    self._flaws.add("stray commas")
                continue
            items.append(self._member(depth) if opener == b"{" else self._value(closer, depth))
            self._expect_end(closer)
        self._at += 1
        return opener + b",".join(items) + closer

    def _member(self, depth: int) -> bytes:
        key = KEY.match(self._text, self._at)
        if not key:
            raise unexpected(self._text, self._at, "a key")
        self._at = key.end()
        self._peek()
        if self._names_end_at_pid and key[1] == b'"name"' and (name := _NAME_BEFORE_PID.match(self._text, self._at)):
            self._at = name.end(1) + 1
            return b'"name":' + self._escaped(name[1])
        return self._escaped(key[1][1:-1]) + b":" + self._value(b"}", depth)

    def _string(self, closer: bytes) -> bytes:
        start = self._at + 1
        end = _STRING_END[closer].search(self._text, start)
        while end and _is_escaped(self._text, end.start()):
            end = _STRING_END[closer].search(self._text, end.end())
        if not end:
            raise RanOut
        if _NEXT_FIELD.search(self._text, start, end.end()):
            raise Invalid(self._at, "not valid JSON: this string does not end where it should")
        self._at = end.end()
        return self._escaped(self._text[start : end.start()])

    def _escaped(self, content: bytes) -> bytes:
        decoded = content.decode(errors="replace")
        escaped = _PIECE_OF_STRING.sub(lambda piece: piece[1] or json.dumps(piece[0])[1:-1], decoded)
        if escaped.encode() != content:
            self._flaws.add("unescaped characters in text")
        # Half of a surrogate pair is no character.
        whole: str = json.loads(f'"{escaped}"').encode(errors="replace").decode() if "\\u" in escaped else ""
        return json.dumps(whole).encode() if whole else b'"%b"' % escaped.encode()


def _is_escaped(text: bytes, place: int) -> bool:
    first = place
    while text[first - 1] == ord("\\"):
        first -= 1
    return (place - first) % 2 == 1


def skip_space(text: bytes, at: int) -> int:
    found = SPACE.match(text, at)
    return found.end() if found else at
