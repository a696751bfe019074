"""Writes CTF traces laid out as barectf lays out those of ROCm's two plugins.

A field is "name:code", with the codes of the module `struct`, "s" for text, and "e" for an enumeration.
"""

import struct

WALL_OFFSET_NS = 1_700_000_000_123_456_789
_PACKET_BYTES = 1024
_CALL = "_thread_id:I _queue_id:I _agent_id:I _correlation_id:Q"
_DIM3 = " ".join(f"_{name}__{axis}:I" for name in ("numBlocks", "dimBlocks") for axis in "xyz")

# Each stream has its events' common context, and their payloads.
ROCPROFV2 = {
    "hip_api": (
        f"{_CALL} _kernel_name:s",
        {
            "hipLaunchKernelBegin": f"_function_address:Q {_DIM3}",
            "hipMemcpyBegin": "_dst:Q _src:Q _sizeBytes:Q _kind:e",
            "hipMemsetAsyncBegin": "_dst:Q _value:i _sizeBytes:Q",
            "hipGraphLaunchBegin": "",
            "hipDeviceSynchronizeBegin": "",
            **{f"hip{name}End": "" for name in ("LaunchKernel", "Memcpy", "MemsetAsync", "GraphLaunch")},
        },
    ),
    "hsa_api": (_CALL, {"hsa_amd_memory_async_copy_begin": "_size:Q", "hsa_amd_memory_async_copy_end": "_retval:e"}),
    "api_ops": (_CALL, {"hip_op_begin": "_kernel_name:s", "hip_op_end": "", "hsa_op_begin": "", "hsa_op_end": ""}),
    "roctx": ("_thread_id:I", {"roctx": "_id:q _msg:s"}),
    "profiler": ("_gpu_id:Q _counter_names:s[] _counter_values:Q[]", {"profiler_record": ""}),
}
ROCPROF = {
    "default": (
        "",
        {
            "roctx": "cid:I pid:I tid:I rid:Q message:s",
            "hsa_api": "cid:I pid:I tid:I args:s retval:s end:Q",
            "hsa_activity": "pid:I index:Q end:Q",
            "hip_api": "cid:I pid:I tid:I args:s end:Q",
            "hip_activity": "device_id:I queue_id:Q name:s correlation_id:Q pid:I end:Q",
            "hsa_function_name": "correlation_id:Q name:s",
            "hip_function_name": "correlation_id:Q name:s",
            "kernel_event": "gpu_id:I queue_id:I pid:I tid:I grd:I wgr:I kernel_name:s complete_time:Q end:Q",
            "metric_double": "dispatch:I gpu_id:I value:d",
        },
    )
}


def _type(code, align=None, more=""):
    if code == "s":
        return "string { encoding = UTF8; }"
    if code == "e":
        return f'enum : {_type("i", 8)} {{ "a;}}" = 0, "b" = 1 ... 4, }}'
    if code == "d":
        return "floating_point { mant_dig = 53; exp_dig = 11; align = 64; byte_order = native; }"
    bits = 8 * struct.calcsize(code)
    signed = str(code.islower()).lower()
    return f"integer {{ signed = {signed}; size = {bits}; align = {align or bits}; byte_order = native; {more}}}"


def _structure(fields):
    lines = []
    for name, code in (field.split(":") for field in fields.split()):
        if code.endswith("[]"):
            lines += [f"{_type('I', 8)} __{name}_len;", f"{_type(code[0])} {name}[__{name}_len];"]
        else:
            lines.append(f"{_type(code)} {name};")
    return "struct {\n" + "".join(f"\t{line}\n" for line in lines) + "} align(1);"


class Trace:
    def __init__(self, schema, order="<", **environment):
        self._schema, self._order = schema, order
        self._environment = {"tracer_name": '"rocprof"' if schema is ROCPROF else '"barectf"', **environment}
        self._files = {}
        self.discarded = 0

    def event(self, file, time, name, *values):
        self._files.setdefault(file, []).append((time, name, values))

    def metadata(self):
        wide = _type("Q", 8)
        time = _type("Q", 8, "map = clock.default.value; ")
        text = f"""/* CTF 1.8 */
trace {{ major = 1; minor = 8; byte_order = {"le" if self._order == "<" else "be"};
    packet.header := struct {{ {_type("I", 8)} magic; {wide} stream_id; }} align(8); }};
env {{ {" ".join(f"{name} = {value};" for name, value in self._environment.items())} }};
clock {{ name = default; freq = 1000000000; offset_s = 0; offset = {WALL_OFFSET_NS}; absolute = true; }};
"""
        for stream, (context, events) in enumerate(self._schema.values()):
            text += f"""stream {{ id = {stream}; /* a comment */
    packet.context := struct {{ {wide} packet_size; {wide} content_size; {wide} events_discarded; }} align(8);
    event.header := struct {{ {wide} id; {time} timestamp; }} align(8);
    {f"event.context := {_structure(context)}" if context else ""} }};
"""
            for number, (name, fields) in enumerate(events.items()):
                text += f'event {{ stream_id = {stream}; id = {number}; name = "{name}"; '
                text += f"fields := {_structure(fields)} }};\n"
        return text

    def save(self, folder, packed_metadata=False):
        folder.mkdir(parents=True)
        text = self.metadata().encode()
        if packed_metadata:
            pieces = [text[at : at + 900] for at in range(0, len(text), 900)]
            header = struct.Struct(self._order + "I16sIII5B")
            text = b"".join(
                header.pack(0x75D11D57, bytes(16), 0, 8 * (37 + len(piece)), 8 * 1024, 0, 0, 0, 1, 8)
                + piece.ljust(1024 - 37, b"\0")
                for piece in pieces
            )
        (folder / "metadata").write_bytes(text)
        for name, events in self._files.items():
            (folder / name).write_bytes(b"".join(self._packets(sorted(events, key=lambda event: event[0]))))
        return folder

    def _packets(self, events):
        """Of three events each."""
        for first in range(0, len(events), 3):
            data = bytearray(36)
            for time, name, values in events[first : first + 3]:
                stream, (context, types) = next(
                    found for found in enumerate(self._schema.values()) if name in found[1][1]
                )
                data += struct.pack(self._order + "QQ", list(types).index(name), time)
                values = iter(values)
                for fields in (context, types[name]):
                    codes = [field.split(":")[1] for field in fields.split()]
                    data += bytes(-len(data) % max([1, *map(_alignment, codes)]))
                    for code in codes:
                        self._append(data, code, next(values))
            head = (0xC1FC1FC1, stream, 8 * _PACKET_BYTES, 8 * len(data), self.discarded)
            struct.pack_into(self._order + "IQQQQ", data, 0, *head)
            yield data.ljust(_PACKET_BYTES, b"\xaa")

    def _append(self, data, code, value):
        if code.endswith("[]"):
            data += struct.pack(self._order + "I", len(value))
            data += bytes(-len(data) % _alignment(code))
            for element in value:
                self._append(data, code[0], element)
        else:
            data += bytes(-len(data) % _alignment(code))
            data += value.encode() + b"\0" if code == "s" else struct.pack(self._order + code.replace("e", "i"), value)


def _alignment(code):
    return 1 if code[0] in "se" else struct.calcsize(code[0])
