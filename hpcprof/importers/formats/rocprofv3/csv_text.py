"""The rows of a CSV file as rocprofv3 writes it, and as editors and spreadsheets save it again."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from hpcprof.importers import limits
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace
from hpcprof.store.codec import Array

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 32
_BLOCK_CHARACTERS = 1 << 20
_MOST_LINES_IN_A_NAME = 64
_NAME_COLUMNS = ("function", "kernelname")
_GROUPED = re.compile(r"[0-9]{1,3}([,.' \u00a0\u202f\u2019])(?:[0-9]{2,3}\1)*[0-9]{3}(?:(?!\1)[.,]0+)?")
_WHOLE = re.compile(r"([0-9]{1,20})(?:[.,]0+)?")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]{1,30}))?[eE]\+?([0-9]{1,2})")


def key(title: str) -> str:
    return re.sub("[^a-z0-9]", "", title.lower())


@dataclass
class Header:
    keys: list[str]
    separator: str
    line: int


def _encoding(source: Source) -> str:
    return "utf-16" if source.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def find_header(source: Source, is_known: Callable[[list[str]], object]) -> Header | None:
    lines = io.StringIO(source.head.decode(_encoding(source), "replace"), newline=None)
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        for separator in _SEPARATORS if len(line) < 8192 else "":
            if is_known(keys := [key(title) for title in line.split(separator)]):
                while not keys[-1]:
                    keys.pop()
                return Header(keys, separator, number)
    return None


class Batch:
    """Some rows, by column. A column that the file lacks is empty in every row."""

    def __init__(self, source: Source, header: Header, rows: list[list[str]], lines: Sequence[int]) -> None:
        self._source = source
        self._header = header
        self._rows = rows
        self._lines = lines
        self._columns = dict(zip(header.keys, zip(*rows, strict=False), strict=False))

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, chosen: Array) -> "Batch":
        places = np.flatnonzero(chosen).tolist()
        return Batch(self._source, self._header, [self._rows[at] for at in places], [self._lines[at] for at in places])

    def texts(self, title: str) -> Sequence[str]:
        return self._columns.get(key(title)) or [""] * len(self)

    def words(self, title: str) -> list[str]:
        return list(map(str.strip, self.texts(title)))

    def numbers(self, title: str) -> Array:
        cells = self._columns.get(key(title))
        if cells is None:
            return np.zeros(len(self), np.int64)
        try:
            return np.fromiter(map(int, cells), np.int64, len(cells))
        except (ValueError, OverflowError):
            return np.array([self._number(title, at, cell.strip()) for at, cell in enumerate(cells)], np.int64)

    def _number(self, title: str, at: int, cell: str) -> int:
        try:
            if not cell and not title.endswith("Timestamp"):
                return 0
            value = _parsed(cell, self.texts("Start_Timestamp")[at])
            if not 0 <= value < 1 << 63:
                raise ValueError("is out of range")
        except ValueError as error:
            raise self._source.error(f"line {self._lines[at]:,}", f"its {title}, {cell[:40]!r}, {error}") from None
        return value


def _parsed(cell: str, time: str) -> int:
    """`time` is a long number of the same row, which shows whether 1.000 is one or a thousand."""
    cell = cell.lstrip("='").strip('"')
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", cell):
        return int(cell, 16)
    grouped, whole = _GROUPED.fullmatch(cell) if len(cell) < 64 else None, _WHOLE.fullmatch(cell)
    if grouped and whole and grouped[1] not in time:
        raise ValueError("may have decimals or a thousands separator; save the file with neither")
    if grouped and (not whole or time.count(grouped[1]) > 1):
        return int(re.split("[.,]", cell.replace(grouped[1], ""))[0])
    if whole:
        return int(whole[1])
    if found := _SCIENTIFIC.fullmatch(cell):
        if len(found[1] or "") < int(found[2]):
            raise ValueError("has been rounded, probably by a spreadsheet; import the file as rocprofv3 wrote it")
        if (value := Decimal(cell.replace(",", "."))) == int(value):
            return int(value)
    raise ValueError("is not a whole number")


class Table:
    def __init__(self, source: Source, trace: Trace, header: Header) -> None:
        self._source = source
        self._trace = trace
        self._header = header
        self._width = len(header.keys)
        self._line = 0  # the last that was read
        self._ends_within_line = False

    def batches(self) -> Iterator[Batch]:
        csv.field_size_limit(limits.FIELD_BYTES)
        with io.TextIOWrapper(self._source.open(), _encoding(self._source), "replace") as text:
            for _ in range(self._header.line):
                self._read(text, 0)
            self._line = self._header.line
            while lines := self._read(text, _BLOCK_CHARACTERS):
                first = self._line + 1
                rows = self._split(lines)
                numbers: Sequence[int] = range(first, first + len(lines))
                if len(rows) != len(lines) or self._ends_within_line or not self._are_plain(rows):
                    rows, numbers = self._one_by_one(lines, text)
                self._line += len(lines)
                if rows:
                    yield Batch(self._source, self._header, rows, numbers)

    def _read(self, text: io.TextIOBase, characters: int) -> list[str]:
        """Whole lines."""
        block, rest = text.read(characters), text.readline(limits.FIELD_BYTES)
        if len(rest) == limits.FIELD_BYTES:
            line = self._line + block.count("\n") + 1
            raise self._source.error(f"line {line:,}", f"it is longer than {limits.FIELD_BYTES >> 20} MiB")
        if not (block := block + rest):
            return []
        self._ends_within_line = not block.endswith("\n")
        return block.rstrip("\0\x1a").removesuffix("\n").replace("\0", "\ufffd").split("\n")

    def _split(self, lines: list[str]) -> list[list[str]]:
        with contextlib.suppress(csv.Error):
            return list(csv.reader(lines, delimiter=self._header.separator, skipinitialspace=True, strict=True))
        return []

    def _are_plain(self, rows: list[list[str]]) -> bool:
        firsts = {row[0] for row in rows} if set(map(len, rows)) == {self._width} else {""}
        return not any(key(cell) in ("", self._header.keys[0]) or cell.startswith("#") for cell in firsts)

    def _one_by_one(self, lines: list[str], text: io.TextIOBase) -> tuple[list[list[str]], list[int]]:
        """Adds to `lines` what a name with line breaks still needs."""
        rows, numbers, at = [], [], 0
        while at < len(lines):
            number, line = self._line + at + 1, lines[at]
            at += 1
            if not line.strip(' \t"\ufeff' + self._header.separator) or line.startswith("#"):
                continue
            for extra in range(_MOST_LINES_IN_A_NAME):
                row = self._row(line)
                if row or line.count('"') % 2 == 0 or len(line) > limits.FIELD_BYTES:
                    break
                if at + extra == len(lines):
                    lines += self._read(text, 0)
                if at + extra == len(lines):
                    break
                line += "\n" + lines[at + extra]
            if self._ends_within_line and at == len(lines) and not (row and row[-1].strip()):
                self._trace.warn("it is cut short, and its last line was left out")
            elif not row:
                cause = f"it does not have the header's {self._width} fields: {lines[at - 1][:60]!r}"
                raise self._source.error(f"line {number:,}", cause)
            elif key(row[0]) == self._header.keys[0] and list(map(key, row)) == self._header.keys:
                self._trace.warn("it repeats its header; all its parts are taken to be of one run")
            else:
                rows.append(row)
                numbers.append(number)
                at += extra
        return rows, numbers

    def _row(self, line: str) -> list[str] | None:
        for row in self._split([line.rstrip(" ")]):
            if len(row) >= self._width and not any(cell.strip() for cell in row[self._width :]):
                return row[: self._width]
        # rocprofv3 does not escape quotes in a name, but no other field holds a separator.
        keys, separator = self._header.keys, self._header.separator
        place = next((keys.index(name) for name in _NAME_COLUMNS if name in keys), 0)
        *before, rest = line.split(separator, place)
        name, *after = rest.rsplit(separator, self._width - place - 1)
        row = [cell.strip().strip('"') for cell in (*before, "", *after)]
        quoted = len(name := name.strip()) > 1 and name[0] == name[-1] == '"'
        if len(row) != self._width or not quoted or "\n" in line:
            return None
        row[place] = name[1:-1]
        return row
