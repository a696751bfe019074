"""Feeds the importers damaged copies of good traces."""

import gzip
import itertools
import os
import random
import re
import shutil
import signal
import time

from hpcprof.errors import HpcprofError
from hpcprof.importers.formats import read_file
from support.damage import flipped, overwritten, truncated

_WORDS = (
    b"",
    b"-1",
    b"0",
    b"1e999",
    b"1.5",
    b"9" * 19,
    b"9" * 5000,
    b"null",
    b"[]",
    b"{}",
    b'"',
    b'""',
    b"\xff",
    b"\n",
)
_CPU_SECONDS_OF_A_HANG = 20


def reworded(data, chance):
    """Mostly keeps the syntax, so that what lies behind the parser is reached too."""
    words = list(re.finditer(rb'"[^"\n]*"|[\w.]+', data[: 1 << 20])) or [re.match(b"", data)]
    word = chance.choice(words)
    other = chance.choice([chance.choice(_WORDS), chance.choice(words)[0]])
    return data[: word.start()] + other + data[word.end() :]


def spliced(data, chance):
    first, last = sorted(chance.randrange(len(data)) for _ in range(2))
    last = min(last, first + chance.choice([1, 30, 3000]))
    return data[:first] + data[first:last] * chance.choice([0, 2, 300]) + data[last:]


MUTATIONS = (reworded, reworded, reworded, spliced, flipped, overwritten, truncated)


def fuzz(samples, folder, rounds, read=None, mutations=MUTATIONS, compress=True):
    """`samples` are files, each of which is damaged in place in turn. `read` is what a user would import.

    With TEST_FUZZ_SECONDS it goes on for that long. Returns how many inputs were read, and how many refused.
    """
    originals = {path: path.read_bytes() for path in samples}
    deadline = time.monotonic() + int(os.environ.get("TEST_FUZZ_SECONDS", "0"))
    outcomes = [0, 0]
    for seed in itertools.takewhile(lambda seed: seed < rounds or time.monotonic() < deadline, itertools.count()):
        chance = random.Random(seed)
        path = chance.choice(samples)
        data = originals[path]
        for _ in range(chance.choice([1, 1, 2, 8])):
            data = chance.choice(mutations)(data, chance) or b" "
        if compress and chance.random() < 0.05:
            data = chance.choice([flipped, truncated])(gzip.compress(data, 1, mtime=0), chance)
        path.write_bytes(data)
        outcomes[_refuses(read or path, folder / "scratch", f"seed {seed}, left in {path}")] += 1
        path.write_bytes(originals[path])
    print(f"read {outcomes[0]}, refused {outcomes[1]}")
    return outcomes


def _refuses(path, scratch, case):
    def hang(*_):
        raise TimeoutError

    scratch.mkdir()
    before = signal.signal(signal.SIGVTALRM, hang)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS_OF_A_HANG)
    try:
        return read_file(path, scratch) is None
    except HpcprofError as error:
        assert str(path.parent) in str(error), case
        return True
    except Exception as error:
        raise AssertionError(case) from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
        shutil.rmtree(scratch)
