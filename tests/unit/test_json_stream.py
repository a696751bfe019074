"""The streaming JSON reader, against the standard library's parser."""

import json
import random
from typing import Any

import pytest

from hpcprof.errors import TraceError
from hpcprof.importers import limits
from hpcprof.importers.json_stream import document as module
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace


@pytest.fixture(params=[7, 64, module.SLICE_BYTES])
def read(request, tmp_path, monkeypatch):
    """Gives the elements of every array called `events`, and the warnings."""
    monkeypatch.setattr(module, "SLICE_BYTES", request.param)
    return lambda data, kind=Any: read_events(tmp_path, data, kind)


def read_events(folder, data, kind=Any):
    (folder / "t.json").write_bytes(data)
    source = Source(folder / "t.json", folder)
    trace = Trace(source, "test")
    events = []
    with module.open_document(source, trace) as document:
        for key in document.members():
            if key == "events":
                for part in document.slices(kind):
                    events += part
    return events, trace.finish().warnings


def random_value(chance, depth=0):
    text = "".join(chance.choices('ab"\\,:[]{} \né😀', k=chance.randrange(12)))
    kind = chance.randrange(6 if depth < 3 else 4)
    if kind < 4:
        return (text, chance.randrange(-99, 99), chance.random(), None)[kind]
    inside = [random_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return inside if kind == 4 else {f"{text}{n}": value for n, value in enumerate(inside)}


@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (2, "utf-8-sig"), (1, "utf-16")])
def test_valid_documents_read_as_the_standard_library_reads_them(read, indent, encoding):
    chance = random.Random(indent)
    for _ in range(10):
        whole = {key: [random_value(chance) for _ in range(20)] for key in ("before", "events", "after")}
        whole["last"] = {"inner": random_value(chance)}
        text = json.dumps(whole, indent=indent, ensure_ascii=bool(indent)).replace("\n", "\r\n")
        assert read(text.encode(encoding)) == (whole["events"], [])


def test_a_cut_at_any_byte_gives_the_whole_elements_before_it(read):
    events = [{"name": 'a", "b', "ts": -1.5e3, "on": True, "args": {"dims": [[1], "x"]}}] * 3
    data = json.dumps({"first": "x", "events": events, "last": 1}).encode()
    for length in range(1, len(data)):
        found, warnings = read(data[:length])
        assert data[:length].count(b"}},") <= len(found) <= data[:length].count(b"}}")
        assert found == events[: len(found)]
        assert "cut short" in warnings[0]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (b'"f("a", "b")"', 'f("a", "b")'),
        (b'"d = {"a": "b", "c": 1}\n(1): f"', 'd = {"a": "b", "c": 1}\n(1): f'),
        (b'"x["k"]"', 'x["k"]'),
        (b'"5" disk"', '5" disk'),
        (b'"{"a": "b", "c": 1}"', '{"a": "b", "c": 1}'),
        (b'"a\tb\nc\x01"', "a\tb\nc\x01"),
        (rb'"C:\Users\me"', r"C:\Users\me"),
        (b'"caf\xe9"', "caf\ufffd"),
        (b"-nan", None),
        (b"inf", None),
        (b"", None),
        (b"[1, 2,]", [1, 2]),
    ],
)
def test_flaws_that_profilers_write_are_repaired(read, written, meant):
    events, warnings = read(b'{"events": [{"a": 1}, {"name": %b, "pid": 2},\n{"a": 3},]}' % written)
    assert events == [{"a": 1}, {"name": meant, "pid": 2}, {"a": 3}]
    assert "repaired" in warnings[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"events": [{"a": 1},\n{"a": oops}]}', "line 2, byte 28: not valid JSON: expected a value"),
        (b'{"events": [{"a": 1}\n{"a": 2}]}', "line 2, byte 21: not valid JSON: expected ',' or ']'"),
        (b'{"events": [{"a": 1},\n\n{"a": "x"}]}', "line 3, byte 23: expected int, got str"),
        (b'{"events": [{"name": "a, "ts": 1, "x": "b"}]}', "byte 21: not valid JSON: this string does not end"),
        (b'{"events": 3}', "byte 11: expected an array"),
        (b'{"events": []} {}', "more follows the end"),
        (b'{"other": ' + b"[" * 300 + b"]" * 300 + b"}", "more than 256 levels"),
        (b'{"other": ' + b'{"a":' * 300, "more than 256 levels"),
    ],
)
def test_other_damage_is_refused_with_its_place(read, data, message):
    with pytest.raises(TraceError, match=message):
        read(data, dict[str, int])


def test_an_endless_field_is_refused(tmp_path):
    with pytest.raises(TraceError, match="byte 12: a value of more than 16 MiB"):
        read_events(tmp_path, b'{"events": ["' + b"x" * (2 * limits.FIELD_BYTES))
