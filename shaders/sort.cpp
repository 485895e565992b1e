// One pass of a merge sort.
#include <algorithm>

#include "shaders/kernel_writer.h"

namespace vkc {
namespace {

using ir::Type;
using ir::Value;

// An integer that ascends in the order wanted. Floats would lose subnormals on some devices.
Value rank_of(Value key, bool descending) {
  if (key.type() == Type::Bool) key = ir::cast(key, Type::I32);
  if (ir::is_float(key.type())) {
    const bool is_wide = key.type() == Type::F64;
    const int64_t highest = is_wide ? INT64_MAX : INT32_MAX;
    const int64_t infinity = is_wide ? int64_t{0x7FF} << 52 : int64_t{0xFF} << 23;
    const Value bits = ir::bitcast(key, is_wide ? Type::I64 : Type::I32);
    const Value size = bits & highest;
    const Value number = ir::select(bits < 0, -size, size);
    key = ir::select(size > infinity, highest, number);
  }
  return descending ? ~key : key;
}

// One line of the sort, as an invocation sees it.
class Line {
 public:
  Line(KernelWriter& writer, const loops::Sort& loops, Point start)
      : writer_(writer),
        b_(writer.builder()),
        loops_(loops),
        start_(std::move(start)),
        length_(writer.kernel().extents[loops.column]),
        end_(writer.value(length_)) {}

  // An element's place in its block is the number of those that go before it.
  void place_in_block(Value column) {
    const Value first = column / kSortedByFirstPass * kSortedByFirstPass, own = rank_at(column);
    const ir::Variable place = b_.variable(first);
    b_.loop(first, ir::min(first + kSortedByFirstPass, end_), 1, [&](Value other) {
      const Value rank = rank_at(other);
      place += ir::cast(ir::select(other < column, rank <= own, rank < own), Type::U32);
    });
    move(column, place);
  }

  // Fills `count` places from `first` on, out of the two runs that they merge.
  void merge(Value first, int count) {
    const Value run = writer_.argument(loops_.sorted);
    const Value begin = first & ~(run + run - 1);
    const Value middle = ir::min(begin + run, end_), end = ir::min(middle + run, end_);
    const ir::Variable left = b_.variable(next_on_left(first, begin, middle, end));
    b_.loop(first, ir::min(first + count, end), 1, [&](Value place) {
      const Value a = left;
      const Value b = middle + (place - a);
      const Value is_before = in_order(ir::min(a, end - 1), ir::min(b, end - 1));
      const Value takes_left = a < middle && (b >= end || is_before);
      left.set(a + ir::cast(takes_left, Type::U32));
      move(ir::select(takes_left, a, b), place);
    });
  }

 private:
  Point at(Value column) const {
    return writer_.moved(start_, {loops_.column}, writer_.index(column, length_));
  }

  Value rank_at(Value column) const {
    const Point point = at(column);
    return rank_of(writer_.evaluate(loops_.key, {&point, 1})[0], loops_.descending);
  }

  Value in_order(Value first, Value second) const {
    const Value rank = rank_at(first);
    return rank <= rank_at(second);
  }

  void move(Value from, Value to) {
    const Point source = at(from), target = at(to);
    for (const Write& write : writer_.kernel().writes) {
      writer_.provide(write.value, writer_.evaluate(write.value, {&source, 1}));
    }
    writer_.write({&target, 1});
  }

  // The first element of the left run that does not go before `place`, by binary search.
  Value next_on_left(Value place, Value begin, Value middle, Value end) const {
    const ir::Variable low = b_.variable(place - ir::min(place - begin, end - middle));
    const ir::Variable high = b_.variable(ir::min(place, middle));
    b_.loop_while([&] { return low.get() < high.get(); },
                  [&] {
                    const Value from = low, to = high;
                    const Value probe = (from + to) >> 1;
                    const Value is_before = in_order(probe, middle + (place - probe) - 1);
                    low.set(ir::select(is_before, probe + 1, from));
                    high.set(ir::select(is_before, to, probe));
                  });
    return low;
  }

  KernelWriter& writer_;
  ir::Builder& b_;
  const loops::Sort& loops_;
  Point start_;
  Sym length_;
  Value end_;
};

}  // namespace

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Sort& loops,
                         const DeviceProfile& profile) {
  // A longer share spreads the cost of its search, and a shorter one keeps a GPU busy.
  const int share = loops.sorted == 1 ? 1 : profile.hardware ? 4 : 32;
  const Variables order = in_memory_order(loops.all, kernel.writes[0].offset);
  Shape grid = kernel.shape(order);
  const auto column = std::ranges::find(order, loops.column) - order.begin();
  grid[column] = ceil_div(grid[column], share);
  KernelWriter writer("sort", 128, kernel, profile);
  return writer.for_each_invocation(element_count(grid), [&](const Index& invocation) {
    const Coordinates place = unflatten(invocation, grid);
    Point start = writer.origin();
    for (size_t axis = 0; axis < order.size(); ++axis) start[order[axis]] = place[axis];
    Line line(writer, loops, std::move(start));
    const Value first = writer.value(place[column]) * share;
    loops.sorted == 1 ? line.place_in_block(first) : line.merge(first, share);
  });
}

}  // namespace vkc
