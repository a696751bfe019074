"""Which of a rank's markers keep their own name in the tree of regions, and the ids of paths."""

import hashlib
from typing import NamedTuple

import numpy as np

from hpcprof.store.codec import Array, Columns
from hpcprof.store.schema import MarkerKind

MOST_NAMES = 1000
MOST_CHANNELS = 256
DEFAULT_CHANNEL = "default"
NO_REGION = 0
_MOST_FREQUENT_NAMES = 200  # kept besides, however short they are
_KINDS = {kind.value: kind.name.lower() for kind in MarkerKind}


class Label(NamedTuple):
    kind: str
    channel: str = ""
    name: str = ""


OTHER_PATHS, OTHER_NAMES = Label("other_paths"), Label("other_names")


def path_id(parent: int, label: Label) -> int:
    """The same on every rank. It is positive and has 52 bits, which any reader of JSON keeps exactly."""
    digest = hashlib.blake2b(ascii((parent, *label)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 12 or 1


class Labels:
    """Sees all the rows once, in `weigh`. After `choose`, it numbers their labels."""

    def __init__(self, texts: Array, channels: frozenset[str] | None) -> None:
        self._texts = texts
        self._time, self._count, self._in_channel = np.zeros((3, len(texts)), np.int64)
        self._selected = None if channels is None else np.array([_channel(text) in channels for text in texts])
        self._numbers = {OTHER_PATHS: 0, OTHER_NAMES: 1}
        self._by_key = {-1: self._numbers[OTHER_NAMES]}

    def selected(self, rows: Columns) -> Columns:
        if self._selected is None:
            return rows
        chosen = self._selected[rows["domain"]]
        return {name: values[chosen] for name, values in rows.items()}

    def weigh(self, rows: Columns) -> None:
        np.add.at(self._in_channel, rows["domain"].astype(np.intp), 1)
        rows = self.selected(rows)
        name = rows["name"].astype(np.intp)
        np.add.at(self._count, name, 1)
        np.add.at(self._time, name, np.maximum(rows["end"] - rows["start"], 0) + 1)

    def choose(self) -> None:
        frequent = _greatest(np.where(self._count > 1, self._count, 0), _MOST_FREQUENT_NAMES)
        self._kept_name = _greatest(self._time, MOST_NAMES) | frequent
        wanted = self._in_channel if self._selected is None else self._in_channel * self._selected
        self._kept_channel = _greatest(wanted, MOST_CHANNELS)

    def channels(self) -> set[str]:
        """Selected or not."""
        return set(map(_channel, self._texts[_greatest(self._in_channel, MOST_CHANNELS) | self._kept_channel]))

    def numbers(self, rows: Columns) -> Array:
        name, channel = rows["name"].astype(np.int64), rows["domain"].astype(np.int64)
        key = (name * len(self._texts) + channel) * 256 + rows["kind"]
        kept = self._kept_name[name] & self._kept_channel[channel]
        keys, index = np.unique(np.where(kept, key, -1), return_inverse=True)
        return np.array([self._number(key) for key in keys.tolist()], np.int64)[index]

    def by_number(self) -> list[Label]:
        return list(self._numbers)

    def _number(self, key: int) -> int:
        if key not in self._by_key:
            name, channel = divmod(key // 256, len(self._texts))
            label = Label(_KINDS.get(key % 256, "range"), _channel(self._texts[channel]), self._texts[name])
            self._by_key[key] = self._numbers.setdefault(label, len(self._numbers))
        return self._by_key[key]


def _channel(text: str) -> str:
    return text or DEFAULT_CHANNEL


def _greatest(weights: Array, count: int) -> Array:
    used = np.flatnonzero(weights)
    kept = np.zeros(len(weights), bool)
    kept[used[np.argsort(-weights[used], kind="stable")[:count]]] = True
    return kept
