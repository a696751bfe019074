// hpcprof._loops, for the merge. It is apart from the collector, which every rank loads.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "loops/chains.hpp"
#include "loops/ordering.hpp"
#include "loops/packing.hpp"

namespace py = pybind11;

namespace hpcprof {
namespace {

using Matrix = py::array_t<int64_t, py::array::c_style>;
using Integers = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;
using Bytes = py::array_t<uint8_t, py::array::c_style>;
using Reals = py::array_t<double, py::array::c_style>;

template <class Row>
size_t count_rows(const Matrix& matrix) {
  if (matrix.ndim() != 2 || matrix.shape(1) * sizeof(int64_t) != sizeof(Row)) throw py::value_error("wrong shape");
  return matrix.shape(0);
}

void replay_matrix(const Matrix& steps, Matrix& ranks) {
  const Step* first = reinterpret_cast<const Step*>(steps.data());
  const Step* stop = first + count_rows<Step>(steps);
  const uint64_t size = count_rows<Runner>(ranks);
  if (std::any_of(first, stop, [&](const Step& step) { return std::max<uint64_t>(step.rank, step.late) >= size; })) {
    throw py::index_error("no such rank");
  }
  replay(first, stop, reinterpret_cast<Runner*>(ranks.mutable_data()));
}

Reals weigh_matrix(const Matrix& relays, const Reals& shares, size_t positions, size_t ranks) {
  const size_t count = count_rows<Relay>(relays);
  if (static_cast<size_t>(shares.size()) != count) throw py::value_error("wrong shape");
  const auto weights = weigh(reinterpret_cast<const Relay*>(relays.data()), shares.data(), count, positions, ranks);
  return Reals(static_cast<py::ssize_t>(count), weights.data());
}

size_t common_length(const Integers& first, const Integers& second) {
  if (first.size() != second.size()) throw py::value_error("the lengths differ");
  return first.size();
}

Integers copied(const std::vector<int64_t>& values) {
  return Integers(static_cast<py::ssize_t>(values.size()), values.data());
}

template <class Search>
Integers search_each(const Integers& owners, const Integers& times, Search search) {
  Integers found(static_cast<py::ssize_t>(common_length(owners, times)));
  std::transform(owners.data(), owners.data() + owners.size(), times.data(), found.mutable_data(), search);
  return found;
}

py::tuple unite_pieces(const std::vector<std::pair<Integers, Integers>>& pieces) {
  std::vector<int64_t> starts, ends;
  for (const auto& [more_starts, more_ends] : pieces) {
    const size_t count = common_length(more_starts, more_ends);
    starts.insert(starts.end(), more_starts.data(), more_starts.data() + count);
    ends.insert(ends.end(), more_ends.data(), more_ends.data() + count);
  }
  const auto count = static_cast<py::ssize_t>(unite(starts.data(), ends.data(), starts.size()));
  return py::make_tuple(Integers(count, starts.data()), Integers(count, ends.data()));
}

py::tuple pack_batches(const RowPacker& packer, const std::vector<Bytes>& batches, const Integers& partitions) {
  std::vector<const uint8_t*> rows;
  rows.reserve(partitions.size());
  for (const Bytes& batch : batches) {
    const size_t count = batch.size() / packer.row_bytes();
    for (size_t row = 0; row < count; ++row) rows.push_back(batch.data() + row * packer.row_bytes());
  }
  if (rows.size() != static_cast<size_t>(partitions.size())) throw py::value_error("the lengths differ");
  std::vector<int64_t> order(rows.size());
  const std::vector<int64_t> firsts = order_by_owner(partitions.data(), rows.size(), order.data());
  std::vector<const uint8_t*> ordered(rows.size());
  std::transform(order.begin(), order.end(), ordered.begin(), [&](int64_t row) { return rows[row]; });

  Bytes data(static_cast<py::ssize_t>(packer.most_bytes(rows.size(), firsts.size())));
  std::vector<int64_t> offsets{0};
  uint8_t* at = data.mutable_data();
  for (size_t partition = 0; partition + 1 < firsts.size(); ++partition) {
    const size_t count = firsts[partition + 1] - firsts[partition];
    if (count) at = packer.pack(&ordered[firsts[partition]], count, at);
    offsets.push_back(at - data.data());
  }
  return py::make_tuple(copied(offsets), data[py::slice(0, offsets.back(), 1)]);
}

py::object unpack_runs(const RowPacker& packer, const Bytes& data, int field, uint64_t value) {
  const size_t most = packer.count_rows(data.data(), data.size());
  Bytes rows(static_cast<py::ssize_t>(most * packer.row_bytes() + RowPacker::kSlack));
  const size_t kept = packer.unpack(data.data(), data.size(), field, value, rows.mutable_data());
  const auto bytes = static_cast<py::ssize_t>(kept * packer.row_bytes());
  return kept < most ? py::object(Bytes(bytes, rows.data())) : py::object(rows[py::slice(0, bytes, 1)]);
}

}  // namespace
}  // namespace hpcprof

PYBIND11_MODULE(_loops, module) {
  using namespace hpcprof;
  module.def("replay", replay_matrix, py::arg("steps"), py::arg("ranks").noconvert());
  module.def("weigh", weigh_matrix);
  module.def("order_by_owner", [](const Integers& owners) {
    Integers rows(owners.size());
    return py::make_tuple(rows, copied(order_by_owner(owners.data(), owners.size(), rows.mutable_data())));
  });
  module.def("unite", unite_pieces);
  py::class_<OwnedTimes>(module, "OwnedTimes")
      .def(py::init([](const Integers& owners, const Integers& times) {
        return new OwnedTimes(owners.data(), times.data(), common_length(owners, times));
      }))
      .def("rows", [](const OwnedTimes& index) { return copied(index.rows()); })
      .def("after",
           [](const OwnedTimes& index, const Integers& owners, const Integers& times) {
             return search_each(owners, times, [&](int64_t owner, int64_t time) { return index.after(owner, time); });
           })
      .def("latest", [](const OwnedTimes& index, const Integers& owners, const Integers& times, int64_t otherwise) {
        return search_each(owners, times,
                           [&](int64_t owner, int64_t time) { return index.latest(owner, time, otherwise); });
      });
  py::class_<RowPacker>(module, "RowPacker")
      .def(py::init<const std::vector<size_t>&>())
      .def("pack", pack_batches)
      .def("unpack", unpack_runs);
}
