// hpcprof._collector: the Collector for Python, with rows as numpy columns. _collector.pyi describes it.
#include <cxxabi.h>
#include <malloc.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "collector/collector.hpp"
#include "collector/planes.hpp"
#include "json/boundary.hpp"
#include "json/decimal.hpp"
#include "nesting/sweep.hpp"
#include "supervisor/environment.hpp"

namespace py = pybind11;

namespace hpcprof {
namespace {

// The arrays share the block, which goes with the last of them.
py::dict to_columns(const TableLayout& table, Block block) {
  unsigned char* bytes = block.bytes.get();
  const py::capsule owner(bytes, [](void* owned) { delete[] static_cast<unsigned char*>(owned); });
  block.bytes.release();
  py::dict columns;
  for (size_t index = 0; index < table.column_count; ++index) {
    const ColumnLayout& column = table.columns[index];
    columns[column.name] =
        py::array(py::dtype(column.dtype), {block.count}, {column.size}, bytes + Block::place(table, index), owner);
  }
  return columns;
}

py::list take_blocks(Rows& rows) {
  py::list blocks;
  for (size_t table = 0; table < kTableCount; ++table) {
    for (Block& block : rows.take_blocks(table)) {
      blocks.append(py::make_tuple(kTables[table].name, to_columns(kTables[table], std::move(block))));
    }
  }
  return blocks;
}

py::tuple harvest(Collector& collector, bool all) {
  Harvest result = [&] {
    py::gil_scoped_release unlocked;
    return collector.harvest(all);
  }();
  py::list texts, batches;
  for (const std::string& text : result.texts) texts.append(py::bytes(text));
  for (Batch& batch : result.batches) batches.append(py::cast(std::move(batch)));
  return py::make_tuple(result.time_ns, texts, batches);
}

py::tuple planes_of(const py::array& values, bool delta, const std::optional<py::array>& minus, size_t rows,
                    int64_t fill) {
  for (const py::array& array : {values, minus.value_or(values)}) {
    if (!(array.flags() & py::array::c_style) || array.size() != values.size() ||
        array.itemsize() != values.itemsize()) {
      throw py::value_error("the values must be contiguous, and of one size");
    }
  }
  const Planes planes =
      split_planes({values.data(), static_cast<size_t>(values.itemsize()), static_cast<size_t>(values.size()), delta,
                    minus ? minus->data() : nullptr, rows, static_cast<uint64_t>(fill)});
  return py::make_tuple(py::memoryview::from_memory(planes.leading.empty() ? "" : planes.leading),
                        py::bytes(planes.ending), planes.only_fill);
}

using Numbers = py::array_t<uint32_t, py::array::c_style>;

py::object renumbered(const Numbers& values, const Numbers& numbers) {
  Numbers result(values.size());
  const uint32_t *from = values.data(), *table = numbers.data(), *end = from + values.size();
  const auto known = static_cast<size_t>(numbers.size());
  for (uint32_t* to = result.mutable_data(); from != end; ++from, ++to) {
    if (*from >= known || (*to = table[*from]) == UINT32_MAX) return py::none();
  }
  return result;
}

std::string demangle(const std::string& symbol) {
  // Without the prefix it would take a name such as "f" for a type.
  char* text = symbol.rfind("_Z", 0) == 0 ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr;
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  return text ? text : "";
}

using Matrix = py::array_t<int64_t, py::array::c_style>;

template <class Row>
std::vector<Row> from_matrix(const Matrix& matrix) {
  if (matrix.ndim() != 2 || matrix.shape(1) * sizeof(int64_t) != sizeof(Row)) throw py::value_error("wrong shape");
  const auto* rows = reinterpret_cast<const Row*>(matrix.data());
  return {rows, rows + matrix.shape(0)};
}

template <class Row>
Matrix to_matrix(const std::vector<Row>& rows) {
  return Matrix({rows.size(), sizeof(Row) / sizeof(int64_t)}, reinterpret_cast<const int64_t*>(rows.data()));
}

py::array_t<int64_t> all_thousandths(std::string_view texts) {
  py::array_t<int64_t> values(std::count(texts.begin(), texts.end(), '\0') + 1);
  int64_t* value = values.mutable_data();
  for (size_t at = 0, end; at <= texts.size(); at = end + 1) {
    end = std::min(texts.find('\0', at), texts.size());
    *value++ = thousandths(texts.substr(at, end - at));
  }
  return values;
}

void define_region_sweep(py::module_& module) {
  py::class_<RegionSweep>(module, "RegionSweep")
      .def(py::init([](const Matrix& pauses, size_t most_paths, size_t most_depth) {
        return new RegionSweep(from_matrix<RegionSweep::Pause>(pauses), most_paths, most_depth);
      }))
      .def_readonly_static("ALL_THREADS", &RegionSweep::kAllThreads)
      .def("advance",
           [](RegionSweep& sweep, const Matrix& ranges, int64_t until) {
             return to_matrix(sweep.advance(from_matrix<RegionSweep::Range>(ranges), until));
           })
      .def("by_node", [](const RegionSweep& sweep) { return to_matrix(sweep.by_node()); })
      .def("by_label", [](const RegionSweep& sweep) { return to_matrix(sweep.by_label()); });
}

}  // namespace
}  // namespace hpcprof

PYBIND11_MODULE(_collector, module) {
  using namespace hpcprof;
  // Otherwise every harvest gives its buffers back to the kernel, and a fifth of the time goes to page faults.
  // With one arena, what Python has freed serves the draining thread too.
  module.def("keep_freed_memory",
             [] { mallopt(M_MMAP_THRESHOLD, 32 << 20), mallopt(M_TRIM_THRESHOLD, 64 << 20), mallopt(M_ARENA_MAX, 1); });
  module.def("demangle", demangle);
  module.def("name_as_tool", name_as_tool);
  module.def("split_planes", planes_of);
  module.def("renumbered", renumbered);
  module.def("json_boundary", [](std::string_view text, size_t start, size_t enough, size_t most_depth) {
    const JsonBoundary found = find_json_boundary(text, start, enough, most_depth);
    return std::pair(found.place, found.ran_out);
  });
  module.def("thousandths", all_thousandths);
  define_region_sweep(module);
  py::class_<Batch>(module, "Batch")
      .def_readonly("process", &Batch::process)
      .def_readonly("pid", &Batch::pid)
      .def_readonly("dropped", &Batch::dropped)
      .def_readonly("stalled_ns", &Batch::stalled_ns)
      .def_readonly("unmatched_pops", &Batch::unmatched_pops)
      .def_readonly("damaged", &Batch::damaged)
      .def_readonly("end_ns", &Batch::end_ns)
      .def_property_readonly("description", [](const Batch& batch) { return py::bytes(batch.description); })
      .def("take_rows", [](Batch& batch) { return take_blocks(batch.rows); })
      .def("take_open_rows", [](Batch& batch) { return take_blocks(batch.open); });
  py::class_<Collector>(module, "Collector")
      .def(py::init([](int listener, int64_t ticks, int64_t ns) { return new Collector(listener, {ticks, ns}); }))
      .def(py::init(
          [](int listener, size_t max_backlog) { return new Collector(listener, read_anchor(), max_backlog); }))
      .def("fileno", &Collector::ready_descriptor)
      .def("harvest", harvest);
}
