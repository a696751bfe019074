"""Writes small exports with the tables and columns that Nsight Systems documents."""

import sqlite3
import struct

START_NS = 1_779_630_014_975_716_426
WORLD = 0x44000000
NCCL_DOMAIN = 3
# As NCCL's nvtx_payload_schemas.h has them.
_COMM, _BYTES = ("NCCL communicator ID", "Q"), ("Message size [bytes]", "Q")
_MEMBER = (_COMM, ("No. of ranks", "i"), ("Rank", "i"), ("CUDA device", "i"))
_SCHEMAS = {
    "ncclCommInitRank": _MEMBER,
    "ncclCommDestroy": _MEMBER,
    "ncclCommInitAll": (_COMM, ("No. of devices", "i")),
    "ncclAllReduce": (_COMM, _BYTES, ("Reduction operation", "i")),
    "ncclBroadcast": (_COMM, _BYTES, ("Root", "i")),
    "ncclSend": (_COMM, _BYTES, ("Peer rank", "i")),
    "ncclRecv": (_COMM, _BYTES, ("Peer rank", "i")),
}


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


class Export:
    """Rows belong to the process `pid`, and times count from the session's start."""

    def __init__(self, pid=100, start_ns=START_NS):
        self.pid = pid
        self._tables = {"TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": start_ns}]}
        self._strings = {"": 0}
        self._correlation = 0

    def row(self, table, **values):
        self._tables.setdefault(table, []).append(values)

    def string(self, text):
        return self._strings.setdefault(text, len(self._strings))

    def on_thread(self, table, start, end, **values):
        self.row(table, start=start, end=end, globalTid=global_id(self.pid, self.pid), **values)

    def on_device(self, table, start, end, **values):
        self.row(table, start=start, end=end, globalPid=global_id(self.pid), **{"deviceId": 0, "streamId": 7, **values})

    def call(self, name, start, end):
        self._correlation += 1
        values = {"nameId": self.string(name), "correlationId": self._correlation, "eventClass": 0}
        self.on_thread("CUPTI_ACTIVITY_KIND_RUNTIME", start, end, **values)
        return self._correlation

    def kernel(self, name, start, end, **values):
        self.on_device("CUPTI_ACTIVITY_KIND_KERNEL", start, end, demangledName=self.string(name), **values)

    def nvtx(self, kind, text, start=0, end=None, **values):
        self.on_thread("NVTX_EVENTS", start, end, eventType=kind, text=text, **values)

    def start_mpi(self, rank, size, at=0):
        self.row("MPI_RANKS", globalTid=global_id(self.pid, self.pid), rank=rank)
        self.mpi("OTHER", "MPI_Init", at, at + 100)
        self.communicator(WORLD, rank, rank, size, root=0, uid=0, parent=None, at=at + 50)

    def communicator(self, handle, rank, place, size, root, uid, parent=WORLD, at=100):
        group = {"localRank": place, "size": size, "groupRoot": root, "groupRootUid": uid}
        self.row("MPI_COMMUNICATORS", rank=rank, timestamp=at, commHandle=handle, parentHandle=parent, **group)

    def mpi(self, table, name, start, end, **values):
        values = {"commHandle": WORLD, **values} if table in ("P2P", "COLLECTIVES") else values
        self.on_thread(f"MPI_{table}_EVENTS", start, end, textId=self.string(name), **values)

    def start_nccl(self):
        self.nvtx(75, "NCCL", domainId=NCCL_DOMAIN)
        for schema, fields in enumerate(_SCHEMAS.values(), 1 << 24):
            for index, (name, _) in enumerate(fields):
                offset = struct.calcsize("".join(code for _, code in fields[:index])) or None
                entry = {"idx": index, "name": name, "offset": offset}
                self.row("NVTX_PAYLOAD_SCHEMA_ENTRIES", domainId=NCCL_DOMAIN, schemaId=schema, **entry)

    def nccl(self, name, start, end, *values):
        blob = None
        if values:
            payload = struct.pack("".join(code for _, code in _SCHEMAS[name]) + "0Q", *values)
            schema = (1 << 24) + list(_SCHEMAS).index(name)
            blob = struct.pack("<4Q", NCCL_DOMAIN, schema, len(payload), 32 + len(payload)) + payload
        self.nvtx(59, None, start, end, textId=self.string(name), domainId=NCCL_DOMAIN, binaryData=blob)

    def save(self, path):
        path.parent.mkdir(exist_ok=True)
        connection = sqlite3.connect(path)
        connection.executescript("PRAGMA page_size = 512; PRAGMA synchronous = OFF")
        strings = [{"id": number, "value": text} for text, number in self._strings.items()]
        for table, rows in {"StringIds": strings, **self._tables}.items():
            columns = list({name: None for row in rows for name in row})
            connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            values = [[row.get(name) for name in columns] for row in rows]
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)
        connection.commit()
        connection.close()
        return path
