"""Ways to damage a file, and the size of a seeded campaign."""

import os

PAGE = 4096


def seeds(count):
    """TEST_DOSE multiplies every campaign, for a run by hand."""
    return range(count * int(os.environ.get("TEST_DOSE", "1")))


def truncated(data, chance):
    return data[: chance.randrange(len(data))]


def zeroed(data, chance):
    """As after a node's failure: the file has its length, and some pages never reached the disk."""
    first = chance.randrange(len(data)) // PAGE * PAGE
    last = min(len(data), first + PAGE * chance.choice([1, 1, 4, 16]))
    return data[:first] + bytes(last - first) + data[last:]


def flipped(data, chance):
    changed = bytearray(data)
    for _ in range(chance.choice([1, 4, 32])):
        changed[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    return bytes(changed)


def overwritten(data, chance):
    at, count = chance.randrange(len(data)), chance.choice([1, 8, 64])
    other = chance.randrange(len(data))
    patch = chance.choice([chance.randbytes(count), b"\xff" * count, data[other : other + count]])
    return data[:at] + patch + data[at + len(patch) :]


MUTATIONS = (truncated, zeroed, flipped, overwritten)
