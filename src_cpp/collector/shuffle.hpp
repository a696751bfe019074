// HDF5's shuffle filter: the first byte of every value, then every second byte, and so on.
#pragma once

#include <cstddef>
#include <cstring>

namespace hpcprof {

// Most columns are constant in a chunk, and in most others only the low bytes vary.
template <class T>
__attribute__((always_inline)) inline T varying_bits(const T* values, size_t count) {
  T varying = 0;
  for (size_t row = 0; row < count; ++row) varying |= values[row] ^ values[0];
  return varying;
}

template <class T>
__attribute__((always_inline)) inline void shuffle(const T* __restrict values, size_t count, T varying,
                                                   unsigned char* __restrict planes) {
  for (unsigned shift = 0; shift < 8 * sizeof(T); shift += 8, planes += count) {
    if (varying >> shift & 0xff) {
      for (size_t row = 0; row < count; ++row) planes[row] = static_cast<unsigned char>(values[row] >> shift);
    } else {
      std::memset(planes, static_cast<unsigned char>(values[0] >> shift), count);
    }
  }
}

}  // namespace hpcprof
