#include "shaders/register_tile.h"

namespace vkc {

using ir::Value;

std::vector<Index> tile_positions(KernelWriter& writer, Value tile, int size, Sym extent) {
  const std::optional<Sym> tiles = divide_exactly(extent, size);
  std::vector<Index> positions;
  positions.reserve(size);
  for (int i = 0; i < size; ++i) {
    positions.push_back(tiles ? writer.clamped(tile, *tiles) * size + i
                              : writer.clamped(tile * size + i, extent));
  }
  return positions;
}

RegisterTile::RegisterTile(KernelWriter& writer, ExprId dot, int height, int width)
    : writer_(writer), dot_(dot), height_(height), width_(width) {
  ir::Builder& b = writer.builder();
  const Value zero = b.constant(ir::value_type(writer.kernel().exprs[dot].dtype), 0);
  for (int i = 0; i < height * width; ++i) sums_.push_back(b.variable(zero));
}

void RegisterTile::accumulate(std::span<const Value> down, std::span<const Value> across) {
  for (int i = 0; i < height_ * width_; ++i) {
    sums_[i].set(ir::fma(down[i / width_], across[i % width_], sums_[i]));
  }
}

// The rows move up one place each turn, so the kernel holds the epilogue once and not for each row.
void RegisterTile::write(const Point& batch, const Operand& rows, Value row_tile,
                         const Operand& columns, Value column_tile) {
  const Value first = row_tile * height_;
  const Value end = ir::min(first + height_, writer_.value(rows.extent));
  writer_.builder().loop(first, end, 1, [&](Value row) {
    write_first_row(writer_.moved(batch, rows.variables, writer_.index(row, rows.extent)), columns,
                    column_tile);
    for (size_t i = width_; i < sums_.size(); ++i) sums_[i - width_].set(sums_[i]);
  });
}

void RegisterTile::write_first_row(const Point& row, const Operand& columns, Value column_tile) {
  const int width = divide_exactly(columns.extent, width_) ? width_ : 1;
  const Sym runs = floor_div(columns.extent, width);
  for (int column = 0; column < width_; column += width) {
    const Value run = column_tile * (width_ / width) + column;
    writer_.builder().when(run < writer_.value(runs), [&] {
      writer_.provide(dot_, Values(sums_.begin() + column, sums_.begin() + column + width));
      writer_.write(writer_.run(row, columns.variables, writer_.index(run, runs) * width, width));
    });
  }
}

}  // namespace vkc
