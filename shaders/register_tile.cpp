#include "shaders/register_tile.h"

#include <algorithm>
#include <numeric>

namespace vkc {

using ir::Value;

namespace {

// The length of the pieces of a tile that lie wholly inside the axis, or wholly past it.
int run_length(int size, Sym extent) {
  int length = size;
  while (size % length != 0 || !divide_exactly(extent, length)) --length;
  return length;
}

// Loops over `count` equal parts of `all`.
void for_each_part(ir::Builder& b, const Values& all, int count,
                   const std::function<void(Value, const Values&)>& body) {
  b.loop(0, count, 1, [&](Value turn) {
    Values part(all.begin(), all.begin() + std::ssize(all) / count);
    for (size_t i = part.size(); i < all.size(); ++i) {
      Value& chosen = part[i % part.size()];
      chosen = ir::select(turn == i / part.size(), all[i], chosen);
    }
    body(turn, part);
  });
}

}  // namespace

std::vector<Index> tile_positions(KernelWriter& writer, Value tile, int size, Sym extent) {
  const int length = run_length(size, extent);
  const Sym runs = floor_div(extent, length);
  std::vector<Index> positions;
  positions.reserve(size);
  for (int i = 0; i < size; ++i) {
    const Index run = writer.clamped(tile * (size / length) + i / length, runs);
    positions.push_back(run * length + i % length);
  }
  return positions;
}

Values evaluate_operand(KernelWriter& writer, const Operand& operand, std::span<const Point> steps,
                        std::span<const Index> positions) {
  std::vector<Point> points;
  for (const Point& step : steps) {
    for (const Index& at : positions) points.push_back(writer.moved(step, operand.variables, at));
  }
  return writer.evaluate(operand.expr, points);
}

RegisterTile::RegisterTile(KernelWriter& writer, const loops::Contraction& loops, Point batch,
                           int height, int width)
    : writer_(writer),
      dot_(loops.dot),
      batch_(std::move(batch)),
      parts_(writer.kernel().count(loops.parts)),
      part_(writer.value(loops.parts.empty() ? Index() : batch_[loops.parts[0]])),
      height_(height),
      width_(width) {
  ir::Builder& b = writer.builder();
  const Value zero = b.constant(ir::value_type(writer.kernel().exprs[dot_].dtype), 0);
  for (int i = 0; i < height * width; ++i) sums_.push_back(b.variable(zero));
}

// Rounding errors grow with the length of a running sum, so long ones are added up in blocks.
void RegisterTile::for_each_turn(Sym turns, int steps_in_turn,
                                 const std::function<void(Value)>& body) {
  constexpr int steps_in_block = 256;
  const int turns_in_block = steps_in_block / steps_in_turn;
  ir::Builder& b = writer_.builder();
  const Sym share = ceil_div(turns, parts_);
  const Value begin = part_ * writer_.value(share), zero = b.constant(sums_[0].get().type(), 0);
  Value end = begin + writer_.value(share);
  if (!same(share * parts_, turns)) end = ir::min(end, writer_.value(turns));
  if (!ir::is_float(zero.type()) || always_less_equal(share, int64_t{2} * turns_in_block)) {
    if (!same(turns, 0)) b.loop(begin, end, 1, body);
    return;
  }
  std::vector<ir::Variable> totals;
  totals.reserve(sums_.size());
  for (size_t i = 0; i < sums_.size(); ++i) totals.push_back(b.variable(zero));
  b.loop(begin, end, turns_in_block, [&](Value first) {
    for (const ir::Variable& sum : sums_) sum.set(zero);
    b.loop(first, ir::min(first + turns_in_block, end), 1, body);
    for (size_t i = 0; i < sums_.size(); ++i) totals[i] += sums_[i];
  });
  sums_ = std::move(totals);
}

void RegisterTile::accumulate(std::span<const Value> down, std::span<const Value> across) {
  for (int i = 0; i < height_ * width_; ++i) {
    sums_[i].set(ir::fma(down[i / width_], across[i % width_], sums_[i]));
  }
}

// The kernel holds the epilogue once, for a short run of sums. Registers cannot be indexed, so each
// loop selects its part of what the one around it selected.
void RegisterTile::write(const Operand& rows, Value row_tile, const Operand& columns,
                         Value column_tile) {
  ir::Builder& b = writer_.builder();
  const int length = run_length(std::min(width_, 4), columns.extent);
  const Sym runs = floor_div(columns.extent, length);
  const int band = height_ > 4 ? std::gcd(height_, 4) : 1;
  for_each_part(b, {sums_.begin(), sums_.end()}, height_ / band,
                [&](Value outer, const Values& lines) {
                  for_each_part(b, lines, band, [&](Value inner, const Values& line) {
                    const Value row = row_tile * height_ + outer * band + inner;
                    b.when(row < writer_.value(rows.extent), [&] {
                      const Point start =
                          writer_.moved(batch_, rows.variables, writer_.index(row, rows.extent));
                      for_each_part(b, line, width_ / length, [&](Value turn, const Values& sums) {
                        const Value run = column_tile * (width_ / length) + turn;
                        b.when(run < writer_.value(runs), [&] {
                          writer_.provide(dot_, sums);
                          const Index column = writer_.index(run, runs) * length;
                          writer_.write(writer_.run(start, columns.variables, column, length));
                        });
                      });
                    });
                  });
                });
}

}  // namespace vkc
