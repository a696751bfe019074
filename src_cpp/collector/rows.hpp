// Finished rows, held column by column in blocks that numpy can use without a copy.
#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "generated/records.hpp"
#include "ring/format.hpp"

namespace hpcprof {

// Calls `visit` with each index below kCount as a constant, so that the compiler knows each column's place and size.
template <size_t... kIndices, class Visit>
__attribute__((always_inline)) inline void unroll(std::index_sequence<kIndices...>, Visit visit) {
  (visit(std::integral_constant<size_t, kIndices>()), ...);
}

template <size_t kCount, class Visit>
__attribute__((always_inline)) inline void unroll(Visit visit) {
  unroll(std::make_index_sequence<kCount>(), visit);
}

struct Block {
  // Each column starts one cache line further on, or all would compete for the same few sets of the cache.
  static constexpr size_t place(const TableLayout& table, size_t column) {
    return table.columns[column].offset * table.chunk_rows + 64 * column;
  }

  std::unique_ptr<unsigned char[]> bytes;
  size_t count = 0;
};

class Rows {
 public:
  // `row` is one of the structures of records.hpp.
  template <size_t kTable>
  __attribute__((always_inline)) void append(const unsigned char* row) {
    constexpr const TableLayout& table = kTables[kTable];
    Table& state = tables_[kTable];
    // A block ends where a chunk of the file will, so that the writer need not join the two.
    if (__builtin_expect(state.total++ % table.chunk_rows == 0 || state.blocks.empty(), false)) start_block(kTable);
    unsigned char* bytes = state.blocks.back().bytes.get();
    const size_t index = state.blocks.back().count++;
    if (__builtin_expect(index % 8 == 0, false)) {  // the columns are more streams than the CPU follows by itself
      unroll<table.column_count>([&](auto number) {
        constexpr ColumnLayout column = kTables[kTable].columns[number];
        prefetch_for_writing(bytes + Block::place(kTables[kTable], number) + index * column.size + 128);
      });
    }
    unroll<table.column_count>([&](auto number) {
      constexpr ColumnLayout column = kTables[kTable].columns[number];
      std::memcpy(bytes + Block::place(kTables[kTable], number) + index * column.size, row + column.offset,
                  column.size);
    });
  }

  void append(size_t table, const unsigned char* row) {
    unroll<kTableCount>([&](auto number) {
      if (number == table) append<number>(row);
    });
  }

  const std::vector<Block>& blocks(size_t table) const { return tables_[table].blocks; }
  std::vector<Block> take_blocks(size_t table) { return std::exchange(tables_[table].blocks, {}); }

  // Moves rows to a new Rows. Unless `all`, a table's last block stays while it has room; tables that describe
  // events always go whole.
  Rows take(bool all) {
    Rows taken;
    for (size_t table = 0; table < kTableCount; ++table) {
      auto& blocks = taken.tables_[table].blocks = take_blocks(table);
      if (!all && kTables[table].has_intervals && !blocks.empty() && tables_[table].total % kTables[table].chunk_rows) {
        tables_[table].blocks.push_back(std::move(blocks.back()));
        blocks.pop_back();
      }
    }
    return taken;
  }

  // In blocks that will not grow any more.
  size_t full_bytes() const {
    size_t bytes = 0;
    for (size_t table = 0; table < kTableCount; ++table) {
      if (!blocks(table).empty()) bytes += (blocks(table).size() - 1) * kTables[table].chunk_rows * kTables[table].size;
    }
    return bytes;
  }

 private:
  struct Table {
    std::vector<Block> blocks;
    size_t total = 0;
  };

  __attribute__((noinline)) void start_block(size_t number) {
    const TableLayout& table = kTables[number];
    Block& block = tables_[number].blocks.emplace_back();
    block.bytes.reset(new unsigned char[table.size * table.chunk_rows + 64 * table.column_count]);
  }

  std::array<Table, kTableCount> tables_;
};

}  // namespace hpcprof
