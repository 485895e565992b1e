#include <algorithm>

#include "shaders/contraction.h"

namespace vkc {
namespace {

using ir::Value;

constexpr int kColumnThreads = 16;
// Keeps the lines of a panel on different banks, and still aligned for vector access.
constexpr int kPadding = 4;
// With fewer workgroups than this, smaller tiles keep more of a GPU busy.
constexpr int64_t kEnoughGroups = 128;

// The smallest power of two, up to `largest`, with which `threads` cover `extent`.
int tile_size(Sym extent, int64_t threads, int largest) {
  int size = 1;
  while (size < largest && size * threads < expected_size(extent)) size *= 2;
  return size;
}

// The part of one operand that a workgroup holds in shared memory: `depth` lines of `length`.
class Panel {
 public:
  Panel(KernelWriter& writer, const loops::Contraction& loops, const Operand& operand, int length,
        int depth)
      : writer_(writer), loops_(loops), operand_(operand), length_(length), depth_(depth) {
    const FusedKernel& kernel = writer.kernel();
    type_ = ir::value_type(kernel.exprs[operand.expr].dtype);
    array_ = writer.builder().shared(type_, (length + kPadding) * depth);
    const Index offset = kernel.main_read(operand.expr);
    runs_along_depth_ =
        operand.variables.empty() || stride_along(offset, operand.variables.back()) != 1;
  }

  // Invocations take neighbouring vectors in the direction in which the operand's memory runs.
  void fill(const Point& batch, Value tile, Value depth_tile) {
    ir::Builder& b = writer_.builder();
    const int threads = static_cast<int>(b.workgroup_size());
    const int width = std::clamp(length_ * depth_ / threads, 1, 4);
    const int per_line = (runs_along_depth_ ? depth_ : length_) / width;
    for (int first = 0; first * width < length_ * depth_; first += threads) {
      const Value vector = b.local_id() + first;
      const Value minor = vector % per_line, major = vector / per_line;
      const bool all_take_part = (first + threads) * width <= length_ * depth_;
      b.when(all_take_part ? b.boolean(true) : vector < length_ * depth_ / width, [&] {
        if (runs_along_depth_) {
          copy(batch, {tile, length_, major, 1}, {depth_tile, depth_, minor, width});
        } else {
          copy(batch, {tile, length_, minor, width}, {depth_tile, depth_, major, 1});
        }
      });
    }
  }

  Values read(Value line, Value thread, int count) {
    const Value start = line * (length_ + kPadding);
    const Value first = start + thread * count;
    Values values;
    for (int i = 0; i < count; ++i) values.push_back(writer_.builder().load(array_, first + i));
    return values;
  }

 private:
  // Piece number `piece`, of `size` elements, in tile number `tile`, of `tile_size` elements.
  struct Piece {
    Value tile;
    int tile_size;
    Value piece;
    int size;
    Value in_operand() const { return tile * (tile_size / size) + piece; }
  };

  void copy(const Point& batch, const Piece& along, const Piece& deep) {
    ir::Builder& b = writer_.builder();
    const Sym depth = writer_.kernel().count(loops_.depth);
    const auto places = tile_positions(writer_, along.in_operand(), along.size, operand_.extent);
    std::vector<Point> steps;
    for (const Index& step : tile_positions(writer_, deep.in_operand(), deep.size, depth)) {
      steps.push_back(writer_.moved(batch, loops_.depth, step));
    }
    const Values values = evaluate_operand(writer_, operand_, steps, places);
    for (int i = 0; i < along.size * deep.size; ++i) {
      const Value line = deep.piece * deep.size + i / along.size;
      const Value place = along.piece * along.size + i % along.size;
      Value value = values[i];
      if (!divide_exactly(depth, depth_)) {
        const Value step = deep.tile * depth_ + line;
        const Value inside = step < writer_.value(depth);
        value = ir::select(inside, value, b.constant(type_, 0));
      }
      b.store(array_, line * (length_ + kPadding) + place, value);
    }
  }

  KernelWriter& writer_;
  const loops::Contraction& loops_;
  const Operand& operand_;
  int length_, depth_;
  ir::Type type_;
  ir::SharedRef array_;
  bool runs_along_depth_;
};

}  // namespace

// A workgroup walks the depth with a panel of each operand in shared memory, and each invocation
// sums up to 8 by 4 results from them.
ScheduledKernel contract_on_gpu(const FusedKernel& kernel, const loops::Contraction& loops,
                                const Operand& rows, const Operand& columns,
                                const DeviceProfile& profile) {
  const int row_threads =
      profile.max_workgroup_size < 256 || expected_size(rows.extent) <= 32 ? 8 : 16;
  const int width = tile_size(columns.extent, kColumnThreads, 4);
  int height = tile_size(rows.extent, row_threads, 8);
  const auto grid_for = [&](int64_t tile_height) {
    return Shape{kernel.count(loops.batch), ceil_div(rows.extent, row_threads * tile_height),
                 ceil_div(columns.extent, int64_t{kColumnThreads} * width)};
  };
  if (height > 4 && element_count(grid_for(height)).hint() < kEnoughGroups) height = 4;
  const Shape grid = grid_for(height);
  const int panel_depth = byte_size(kernel.exprs[loops.dot].dtype) > 4 ? 8 : 16;
  const Sym turns = ceil_div(kernel.count(loops.depth), panel_depth);

  KernelWriter writer("contraction", row_threads * kColumnThreads, kernel, profile);
  ir::Builder& b = writer.builder();
  Panel row_panel(writer, loops, rows, row_threads * height, panel_depth);
  Panel column_panel(writer, loops, columns, kColumnThreads * width, panel_depth);
  return writer.for_each_group(element_count(grid), [&](Value group) {
    const Coordinates place = unflatten(writer.index(group, element_count(grid)), grid);
    const Point batch = writer.moved(writer.origin(), loops.batch, place[0]);
    const Value row_block = writer.value(place[1]), column_block = writer.value(place[2]);
    const Value row_thread = b.local_id() / kColumnThreads;
    const Value column_thread = b.local_id() % kColumnThreads;

    RegisterTile tile(writer, loops, batch, height, width);
    tile.for_each_turn(turns, panel_depth, [&](Value turn) {
      row_panel.fill(batch, row_block, turn);
      column_panel.fill(batch, column_block, turn);
      b.barrier();
      b.loop(0, panel_depth, 1, [&](Value line) {
        const Values down = row_panel.read(line, row_thread, height);
        tile.accumulate(down, column_panel.read(line, column_thread, width));
      });
      b.barrier();
    });
    const Value row_tile = row_block * row_threads + row_thread;
    tile.write(rows, row_tile, columns, column_block * kColumnThreads + column_thread);
  });
}

}  // namespace vkc
