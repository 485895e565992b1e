#pragma once

#include <functional>
#include <span>
#include <vector>

#include "shaders/kernel_writer.h"

namespace vkc {

// One side of a contraction: an input of the dot product, and the variables that only it uses.
struct Operand {
  ExprId expr;
  Variables variables;
  Sym extent;
};

// The positions `tile*size` to `tile*size + size - 1` along an axis. Those past `extent` are moved
// inside it.
std::vector<Index> tile_positions(KernelWriter& writer, ir::Value tile, int size, Sym extent);

// The operand at each of `positions`, for one step of the depth after another.
Values evaluate_operand(KernelWriter& writer, const Operand& operand, std::span<const Point> steps,
                        std::span<const Index> positions);

// The block of a contraction's result that one invocation sums in its registers.
class RegisterTile {
 public:
  RegisterTile(KernelWriter& writer, const loops::Contraction& loops, Point batch, int height,
               int width);

  // Runs `body`, which accumulates `steps_in_turn` times, for each turn of this part.
  void for_each_turn(Sym turns, int steps_in_turn, const std::function<void(ir::Value)>& body);
  ir::Value is_first_part() const { return part_ == 0; }
  // Adds the outer product of `height` values by `width` values.
  void accumulate(std::span<const ir::Value> down, std::span<const ir::Value> across);
  // Runs the rest of the kernel's expression on the sums that lie inside the result.
  void write(const Operand& rows, ir::Value row_tile, const Operand& columns,
             ir::Value column_tile);

 private:
  KernelWriter& writer_;
  ExprId dot_;
  Point batch_;
  Sym parts_;
  ir::Value part_;
  int height_, width_;
  std::vector<ir::Variable> sums_;
};

}  // namespace vkc
