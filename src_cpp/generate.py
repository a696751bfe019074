"""Writes the C++ headers that are declared in Python. The build runs it as `generate.py FOLDER`."""

import importlib.util
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def load(module: str) -> Any:
    """From the sources, whatever version of the package is installed."""
    if "hpcprof" not in sys.modules:
        spec = importlib.util.spec_from_file_location("hpcprof", ROOT / "hpcprof/__init__.py")
        assert spec
        sys.modules["hpcprof"] = importlib.util.module_from_spec(spec)
        sys.meta_path[:] = [finder for finder in sys.meta_path if "ScikitBuild" not in type(finder).__name__]
        sys.path.insert(0, str(ROOT / "src_cpp"))
    return importlib.import_module(module)


def camel(name: str) -> str:
    return name.title().replace("_", "")


def records() -> Iterator[str]:
    schema = load("hpcprof.store.schema")
    tables = [table for table in schema.TABLES.values() if table.from_probes]
    yield "#include <cstddef>\n#include <cstdint>\n#include <tuple>\nnamespace hpcprof {"
    for enum in schema.ENUMS:
        members = ", ".join(f"k{camel(member.name)} = {member.value}" for member in enum)
        yield f"enum class {enum.__name__} : uint8_t {{ {members} }};"
    for member in schema.Special:
        yield f"constexpr int32_t k{camel(member.name)} = {member.value};"
    yield "struct ColumnLayout { const char* name; const char* dtype; size_t offset, size; bool text, time; };"
    yield "struct TableLayout { const char* name; size_t size, chunk_rows; bool has_intervals;"
    yield "  const ColumnLayout* columns; size_t column_count; };"
    for number, table in enumerate(tables):
        yield from _row(number, table)
    yield "inline constexpr TableLayout kTables[] = {"
    for table in tables:
        row = f"{camel(table.name)}Row"
        columns = f"k{row}, {len(_ring_columns(table))}"
        yield f'  {{"{table.name}", sizeof({row}), {table.chunk_rows}, {row}::kHasIntervals, {columns}}},'
    yield f"}};\nconstexpr size_t kTableCount = {len(tables)};"
    yield f"using RowTypes = std::tuple<{', '.join(f'{camel(table.name)}Row' for table in tables)}>;"
    yield f"constexpr uint32_t kLayoutChecksum = {zlib.crc32(repr(tables).encode())};\n}}"


def _ring_columns(table: Any) -> list[Any]:
    """Widest first, so that there is no padding. The collector knows the process, so `pid` does not travel."""
    return sorted((column for column in table.columns if column.name != "pid"), key=lambda c: -int(c.dtype[1]))


def _row(number: int, table: Any) -> Iterator[str]:
    row = f"{camel(table.name)}Row"
    yield f"struct alignas(8) {row} {{\n  static constexpr uint8_t kTable = {number};"
    yield f"  static constexpr bool kHasIntervals = {json.dumps(table.has_intervals)};"
    for column in _ring_columns(table):
        integer = f"{'u' * (column.dtype[0] == 'u')}int{8 * int(column.dtype[1])}_t"
        yield f"  {column.labels.__name__ if column.labels else integer} {column.name}{{{int(column.default)}}};"
    yield f"}};\ninline constexpr ColumnLayout k{row}[] = {{"
    for column in _ring_columns(table):
        place = f"offsetof({row}, {column.name}), {column.dtype[1]}"
        yield f'  {{"{column.name}", "{column.dtype}", {place}, {json.dumps(column.text)}, {json.dumps(column.time)}}},'
    yield "};"


def options() -> Iterator[str]:
    module = load("hpcprof.record.options")
    yield "namespace hpcprof {"
    yield "struct OptionSpec { const char *flag, *short_flag, *variable, *pattern, *expected; bool is_switch; };"
    yield "inline constexpr OptionSpec kOptions[] = {"
    for option in module.OPTIONS:
        fields = (option.flag, option.short_flag, option.variable, option.pattern, option.expected, not option.metavar)
        yield f"  {{{', '.join(map(json.dumps, fields))}}},"
    yield "};"
    for option in module.OPTIONS:
        yield f'constexpr const char* k{camel(option.name)}Variable = "{option.variable}";'
        yield f'constexpr const char* k{camel(option.name)}Default = "{option.default}";'
    yield f"inline constexpr const char* kCommands[] = {{{', '.join(map(json.dumps, module.COMMANDS))}}};\n}}"


def variables() -> Iterator[str]:
    names = ", ".join(map(json.dumps, load("hpcprof.record.variables").REPORTED))
    yield f"namespace hpcprof {{ inline constexpr const char* kReportedVariables[] = {{{names}}}; }}"


def mpi_functions() -> Iterator[str]:
    module = load("probes.mpi.functions")
    yield "#include <cstdint>\nnamespace hpcprof::mpi {"
    yield f"enum class Arg : uint8_t {{ {', '.join(f'k{camel(name)}' for name in module.ARGUMENTS)} }};"
    yield f"constexpr int kArgKinds = {len(module.ARGUMENTS)};"
    yield f"constexpr int kMaxArguments = {max(len(function.arguments) for function in module.FUNCTIONS)};\n}}"
    yield "#define HPCPROF_MPI_FUNCTIONS(X) \\"
    for function in module.FUNCTIONS:
        at = [function.arguments.index(name) if name in function.arguments else -1 for name in module.ARGUMENTS]
        kinds = f"k{camel(function.role)}, k{camel(function.mode)}, k{camel(function.payload)}"
        # MPI_Send_c is recorded as MPI_Send: mpi4py and mpi_f08 choose between the two, not the user.
        shown, large = json.dumps(function.name.removesuffix("_c")), json.dumps(function.name.endswith("_c"))
        places = ", ".join(map(str, at))
        fields = (function.name, shown, function.handler, kinds, large, str(len(function.arguments)), places)
        yield f"  X({', '.join(fields)}) \\"
    yield "\n#define HPCPROF_MPI_FORTRAN_ENTRIES(X) \\"
    for symbol in module.FORTRAN_ENTRIES:
        yield f"  X({symbol}) \\"
    yield ""


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for header in (records, options, variables, mpi_functions):
        lines = ["// Generated by src_cpp/generate.py.", "#pragma once", *header(), ""]
        (folder / f"{header.__name__}.hpp").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
