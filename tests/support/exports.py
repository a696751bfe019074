"""Runs `hpcprof export`, and reads what it wrote with each format's own tools."""

import csv
import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import hpcprof
from hpcprof.cli.main import main
from support.programs import need, run

AWKWARD_NAMES = {
    "</script><img src=x onerror=alert(1)>": "</script><img src=x onerror=alert(1)>",
    "=1+1": "=1+1",
    "\x1b[31mred\x1b]0;title\a": r"\x1b[31mred\x1b]0;title\x07",
    '"; }; event { <!-- %{x} \0 é': r'"; }; event { <!-- %{x} \x00 é',
}
_BAD_STATS = "select name from stats where value > 0 and (severity != 'info' or name glob '*_errors')"
_RANKS = "process_track t on s.track_id = t.id join process p using (upid)"


def export(folder, kind, output, *options, status=0):
    assert main(["export", str(folder), "--format", kind, "-o", str(output), *options]) == status
    return output


def recorded(folder, ranks=None, **window):
    """Counts of (rank, table, name, start, end), from the Python API."""
    opened, found = hpcprof.open(folder), Counter()
    for table in opened.categories:
        rows = opened.events(table, **window)
        columns = (rows[name].tolist() for name in ("rank", "name", "start", "end"))
        for rank, name, start, end in zip(*columns, strict=True):
            if ranks is None or rank in ranks:
                found[rank, table, AWKWARD_NAMES.get(name, name), start, end] += 1
    return found


def without(table, events):
    return Counter({event: count for event, count in events.items() if event[1] != table})


def ask_perfetto(trace, *queries):
    """For each query, of the form `select json_array(...)`, its rows."""
    need("node")
    output = run(sys.executable, Path(__file__).with_name("perfetto-query"), trace, _BAD_STATS, *queries).stdout
    complaints, *answers = map(json.loads, output.splitlines())
    assert complaints == []
    return [[tuple(json.loads(row)) for row in answer] for answer in answers]


SLICES = f"select json_array(p.pid - 1000000, s.category, s.name, s.ts, s.ts + s.dur) from slice s join {_RANKS}"
SLICES += " where s.category != 'arrival'"
FLOWS = f"""with placed as (select s.id, p.pid - 1000000 as rank, s.name, s.ts from slice s join {_RANKS})
select json_array(a.rank, a.name, a.ts, b.rank, b.name, b.ts)
from flow join placed a on a.id = slice_out join placed b on b.id = slice_in"""


def babeltrace(folder):
    """Each event's time, name and fields."""
    done = run(need("babeltrace2"), "--clock-cycles", "--no-delta", folder)
    assert done.stderr == ""
    for line in done.stdout.split("\n")[:-1]:
        time, name, rest = re.fullmatch(r"\[(\d+)\] (\w+): ?(.*)", line).groups()
        fields = re.findall(r'(\w+) = (?:"((?:[^"\\]|\\.)*)"|(-?\d+))', rest)
        yield int(time), name, {key: int(number) if number else re.sub(r"\\(.)", r"\1", s) for key, s, number in fields}


def otf2_print(folder):
    """The counts of events, as `recorded` has them, and the other records: rank, kind, time and attributes."""
    need("otf2-print")
    definitions = run("otf2-print", "-G", folder / "traces.otf2").stdout
    ranks = {int(a): int(b) for a, b in re.findall(r'(?m)^LOCATION +(\d+) .*Group: "rank (\d+)"', definitions)}
    tables = {int(a): b for a, b in re.findall(r'(?m)^REGION +(\d+) .*Descr.: "(\w+)"', definitions)}
    done = run("otf2-print", "--warnings-as-errors", folder / "traces.otf2")
    assert done.stderr == "" and "INVALID" not in done.stdout + definitions
    events, others, stacks = Counter(), [], defaultdict(list)
    for kind, location, time, rest in re.findall(r"(?m)^([A-Z_]+) +(\d+) +(\d+) *(.*)$", done.stdout):
        rank = ranks[int(location)]
        if kind == "ENTER":
            stacks[location].append((rest, int(time)))
        elif kind == "LEAVE":
            entered, start = stacks[location].pop()
            assert entered == rest
            name, number = re.fullmatch(r'Region: "(.*)" <(\d+)>', rest).groups()
            events[rank, tables[int(number)], name, start, int(time)] += 1
        else:
            others.append((rank, kind, int(time), rest))
    assert not any(stacks.values())
    return events, others


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
