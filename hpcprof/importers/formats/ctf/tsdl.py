"""Parses the part of CTF 1.8's description language that ROCm's traces use: flat structures of whole bytes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hpcprof.errors import TraceError
from hpcprof.importers.source import Source

_TOKEN = re.compile(
    r'\s+|/\*.*?(?:\*/|\Z)|//[^\n]*|("[^"\\]*(?:\\.[^"\\]*)*"?|[A-Za-z_][\w.]*|[-+]?[0-9]\w*|:=|\.\.\.|.)', re.DOTALL
)
_NUMBER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]{1,16})|0([0-7]{1,22})|([0-9]{1,20}))[uUlL]{0,3}")
_BLOCKS = ("trace", "env", "clock", "stream", "event", "callsite")
_INTEGER_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}
_REAL_CODES = {(8, 24): "f", (11, 53): "d"}
BYTE_ORDERS = {"le": "<", "be": ">", "network": ">", "native": ""}
_MOST_ALIGNMENT_BYTES = 4096

Value = int | str


@dataclass(frozen=True)
class Type:
    code: str  # as the module `struct` spells it; "s" is text that ends in a zero
    alignment: int = 1  # in bytes
    byte_order: str = ""  # that of the trace


@dataclass(frozen=True)
class Member:
    name: str
    type: Type
    length: Value | None = None  # of an array: a number, or the member that holds it


@dataclass(frozen=True)
class Structure:
    members: tuple[Member, ...] = ()
    alignment: int = 1


@dataclass
class Block:
    kind: str
    values: dict[str, Value] = field(default_factory=dict)
    structures: dict[str, Structure] = field(default_factory=dict)


class Parser:
    def __init__(self, source: Source, text: str) -> None:
        self._source = source
        self._text = text
        self._tokens = (found for found in _TOKEN.finditer(text) if found[1])
        self._aliases: dict[str, Type] = {}
        self._next = ""  # empty at the end
        self._at = 0
        self._advance()

    def blocks(self) -> Iterator[Block]:
        while self._next:
            if self._accept("typealias"):
                aliased = self._type(self._advance())
                self._expect(":=")
                self._aliases[" ".join(self._words())] = aliased
            elif self._next in _BLOCKS:
                yield self._block()
            else:
                raise self._unsupported(f"a declaration that begins with {self._next[:40]!r}")
            self._expect(";")

    def _error(self, cause: str) -> TraceError:
        line = self._text.count("\n", 0, self._at) + 1
        return self._source.error(f"line {line}", cause)

    def _unsupported(self, what: str) -> TraceError:
        return self._error(f"it has {what}, which ROCm's traces do not use")

    def _unexpected(self, wanted: str) -> TraceError:
        return self._error(f"expected {wanted}, but found {repr(self._next[:40]) if self._next else 'the end'}")

    def _advance(self) -> str:
        passed, found = self._next, next(self._tokens, None)
        self._next, self._at = (found[1], found.start()) if found else ("", len(self._text))
        return passed

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._advance())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected(repr(token))

    def _at_word(self) -> bool:
        return self._next[:1].isidentifier()

    def _word(self) -> str:
        if not self._at_word():
            raise self._unexpected("a name")
        return self._advance()

    def _words(self) -> list[str]:
        words = [self._word()]
        while self._at_word():
            words.append(self._advance())
        return words

    def _value(self) -> Value:
        if found := _NUMBER.fullmatch(self._next):
            self._advance()
            sign, hexadecimal, octal, decimal = found.groups()
            return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
        if self._next.startswith('"'):
            return re.sub(r"\\(.)", r"\1", self._advance()[1:-1])
        if not self._at_word():
            raise self._unexpected("a value")
        return self._advance()

    def _block(self) -> Block:
        block = Block(self._advance())
        self._expect("{")
        while not self._accept("}"):
            key = self._word()
            if self._accept(":="):
                block.structures[key] = self._structure()
            else:
                self._expect("=")
                block.values[key] = self._value()
            self._expect(";")
        return block

    def _structure(self) -> Structure:
        self._expect("struct")
        self._expect("{")
        members = []
        while not self._accept("}"):
            members.append(self._member())
            self._expect(";")
        alignment = 1
        if self._accept("align"):
            self._expect("(")
            alignment = 1 if self._accept("1") else self._alignment(self._value())
            self._expect(")")
        return Structure(tuple(members), max([alignment, *(member.type.alignment for member in members)]))

    def _member(self) -> Member:
        first = self._word()
        if first in ("integer", "floating_point", "string", "enum", "struct", "variant"):
            kind, name = self._type(first), self._word()
        else:
            *alias, name = first, *self._words()
            kind = self._type(" ".join(alias))
        length = None
        if self._accept("["):
            length = self._value()
            self._expect("]")
        if self._next == "[":
            raise self._unsupported("an array of arrays")
        # A leading underscore only keeps a name apart from the keywords.
        return Member(name.removeprefix("_"), kind, length.removeprefix("_") if isinstance(length, str) else length)

    def _type(self, keyword: str) -> Type:
        if keyword == "enum":
            return self._enumeration()
        if keyword in ("struct", "variant"):
            raise self._unsupported("a variant" if keyword == "variant" else "a structure as the type of a field")
        if keyword not in ("integer", "floating_point", "string"):
            if keyword not in self._aliases:
                raise self._error(f"{keyword[:40]!r} is not a type")
            return self._aliases[keyword]
        attributes = {}
        if self._accept("{"):
            while not self._accept("}"):
                key = self._word()
                self._expect("=")
                attributes[key] = self._value()
                self._expect(";")
        return Type("s") if keyword == "string" else self._number(keyword, attributes)

    def _number(self, keyword: str, attributes: dict[str, Value]) -> Type:
        codes = _INTEGER_CODES if keyword == "integer" else _REAL_CODES
        size = (
            attributes.get("size") if keyword == "integer" else (attributes.get("exp_dig"), attributes.get("mant_dig"))
        )
        code = next((code for known, code in codes.items() if known == size), None)
        if code is None:
            raise self._unsupported(f"a number of {size} bits")
        order = BYTE_ORDERS.get(str(attributes.get("byte_order", "native")))
        if order is None:
            raise self._error(f"{attributes['byte_order']!r:.40} is not a byte order")
        found = Type(code, self._alignment(attributes.get("align", 8)), order)
        unsigned = keyword == "integer" and attributes.get("signed") not in (1, "true", "TRUE")
        return replace(found, code=code.upper()) if unsigned else found

    def _enumeration(self) -> Type:
        """Its labels are not needed."""
        self._expect(":")
        if self._next == "enum":
            raise self._unexpected("an integer type")
        container = self._type(self._advance() if self._next == "integer" else " ".join(self._words()))
        self._expect("{")
        while self._next not in ("}", ""):
            self._advance()
        self._expect("}")
        return container

    def _alignment(self, bits: Value) -> int:
        if not isinstance(bits, int) or not 8 <= bits <= 8 * _MOST_ALIGNMENT_BYTES or bits & bits - 1:
            raise self._unsupported(f"an alignment of {bits!r:.40} bits")
        return bits // 8
