"""How nodes that know nothing of each other form a tree: by claiming files on the shared file system.

A node takes the first free slot on a path that the hash of its clock id spells, and its parent holds the slot above.
Slots are never given up, so a silent holder gets stand-ins, whose slots its orphans claim in the same way.
"""

import hashlib
import ipaddress
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FAN_OUT = 32
_STAND_INS = 8
_MAX_SLOT_BYTES = 16384


class Holder(NamedTuple):
    clock: str
    endpoints: tuple[tuple[str, int], ...]  # address and port
    secret: bytes


class Slots:
    """Claims a slot for `me`, or takes over the one that an earlier sampler of the same clock held."""

    def __init__(self, directory: Path, run_key: str, me: Holder) -> None:
        self._folder = directory / ".clock"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._me = me
        self._content = json.dumps({"clock": me.clock, "endpoints": me.endpoints, "secret": me.secret.hex()}).encode()
        self.above: list[str] = []  # the parent's slot first, the root's last
        self.stands_in_for_root = False
        digest = hashlib.sha256(os.fsencode(me.clock)).digest()
        self.identity = int.from_bytes(digest[-8:], "little")  # outlasts a takeover, so a parent counts a node once
        slot = hashlib.sha256(os.fsencode(run_key)).hexdigest()[:12]
        for byte in digest:
            if self._claim(slot):
                break
            self.above.insert(0, slot)
            slot = f"{slot}-{byte % FAN_OUT}"

    def candidates(self) -> Iterator[str]:
        """The slots in which to look for a parent, best first.

        To ask for the next says that the last was silent. This node may then become its stand-in, and look higher up.
        """
        for slot in self.above:
            yield slot
            for number in range(1, _STAND_INS + 1):
                if self._claim(f"{slot}+{number}"):
                    self.stands_in_for_root |= slot == self.above[-1]
                    break
                yield f"{slot}+{number}"

    def holder(self, slot: str) -> Holder | None:
        """None for a slot that is half-written or damaged."""
        try:
            # Opening a FIFO would wait for a writer.
            with os.fdopen(os.open(self._folder / slot, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                fields = json.loads(file.read(_MAX_SLOT_BYTES))
            endpoints = tuple((str(ipaddress.ip_address(address)), int(port)) for address, port in fields["endpoints"])
            holder = Holder(str(fields["clock"]), endpoints, bytes.fromhex(fields["secret"]))
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return None
        usable = len(holder.secret) == len(self._me.secret) and all(0 < port < 65536 for _, port in endpoints)
        return holder if usable else None

    def _claim(self, slot: str) -> bool:
        try:
            self._create(self._folder / slot)
        except FileExistsError:
            # A clock has one sampler at a time, so a slot that is being written is another clock's.
            holder = self.holder(slot)
            if holder is None or holder.clock != self._me.clock:
                return False
            if holder != self._me:
                fresh = self._folder / f"{slot}.{os.urandom(8).hex()}"
                self._create(fresh)
                fresh.replace(self._folder / slot)
        return True

    def _create(self, path: Path) -> None:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(self._content)
