// Turns the collector's columns back into rows.
#pragma once

#include "collector/rows.hpp"

namespace hpcprof {

template <class Row>
std::vector<Row> take(Rows& tables) {
  std::vector<Row> rows;
  const TableLayout& table = kTables[Row::kTable];
  for (const Block& block : tables.take_blocks(Row::kTable)) {
    for (size_t index = 0; index < block.count; ++index) {
      auto* row = reinterpret_cast<unsigned char*>(&rows.emplace_back());
      for (size_t number = 0; number < table.column_count; ++number) {
        const ColumnLayout& column = table.columns[number];
        std::memcpy(row + column.offset, &block.bytes[Block::place(table, number) + index * column.size], column.size);
      }
    }
  }
  return rows;
}

}  // namespace hpcprof
