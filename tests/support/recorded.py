"""A recording as plain rows, read with the store alone."""

from collections import Counter
from types import SimpleNamespace

from hpcprof.store.launches import newest_launch
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import TABLES


class Recorded:
    def __init__(self, file):
        self.path, self.info, self.status = file.path, file.info, file.status

    def rows(self, table, **wanted):
        """Those whose columns have the wanted values; events by start. Texts are str."""
        with RankReader(self.path) as reader:
            data = reader.read(table)
            columns = {
                c.name: (reader.names[data[c.name]] if c.text else data[c.name]).tolist() for c in TABLES[table].columns
            }
        rows = [SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
        rows = [row for row in rows if all(getattr(row, name) == value for name, value in wanted.items())]
        return sorted(rows, key=lambda row: getattr(row, "start", 0))

    def counts(self, table):
        with RankReader(self.path) as reader:
            return dict(Counter(reader.names[reader.read(table, ["name"])["name"]]))


def ranks_in(folder):
    launch = newest_launch(folder)
    assert not launch.unreadable
    return [Recorded(file) for file in launch.files]
