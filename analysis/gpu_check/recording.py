"""One recorded run of a program: what it printed, and its rank file as plain rows."""

from pathlib import Path
from types import SimpleNamespace

from hpcprof.store.launches import newest_launch
from hpcprof.store.reader import RankReader
from hpcprof.store.schema import TABLES


def printed_facts(output: str) -> dict[str, str]:
    return dict(line.partition(" ")[::2] for line in output.splitlines())


class Recording:
    def __init__(self, folder: Path, output: str) -> None:
        self.facts = printed_facts(output)
        file = newest_launch(folder).files[0]
        self.path, self.info, self.status = file.path, file.info, file.status

    def rows(self, table: str) -> list[SimpleNamespace]:
        """Events are sorted by start. Times are on the node's clock."""
        with RankReader(self.path) as reader:
            data = reader.read(table)
            columns = {
                column.name: (reader.names[data[column.name]] if column.text else data[column.name]).tolist()
                for column in TABLES[table].columns
            }
        rows = [SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
        return sorted(rows, key=lambda row: getattr(row, "start", 0))

    def kernels(self, function: str) -> list[SimpleNamespace]:
        """By a part of the name, which finds a mangled one too."""
        return [row for row in self.rows("kernel_dispatch") if function in row.name]
