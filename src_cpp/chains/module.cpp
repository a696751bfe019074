// hpcprof._chains. It is apart from the collector, which every rank loads.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>

#include "chains/chains.hpp"

namespace py = pybind11;

namespace hpcprof {
namespace {

using Matrix = py::array_t<int64_t, py::array::c_style>;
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

}  // namespace
}  // namespace hpcprof

PYBIND11_MODULE(_chains, module) {
  module.def("replay", hpcprof::replay_matrix, py::arg("steps"), py::arg("ranks").noconvert());
  module.def("weigh", hpcprof::weigh_matrix);
}
