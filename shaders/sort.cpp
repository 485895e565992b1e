// One pass of a merge sort. Each element finds its new place by counting those that go before it.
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

class SortPass {
 public:
  SortPass(KernelWriter& writer, const loops::Sort& loops, Point point)
      : writer_(writer),
        b_(writer.builder()),
        loops_(loops),
        point_(std::move(point)),
        length_(writer.kernel().extents[loops.column]),
        column_(writer.value(point_[loops.column])),
        own_(rank_at(column_)) {}

  void write() {
    const Point target = at(loops_.sorted == 1 ? place_in_block() : place_in_pair());
    for (const Write& write : writer_.kernel().writes) {
      writer_.provide(write.value, writer_.evaluate(write.value, {&point_, 1}));
    }
    writer_.write({&target, 1});
  }

 private:
  Point at(Value column) const {
    return writer_.moved(point_, {loops_.column}, writer_.index(column, length_));
  }

  Value rank_at(Value column) const {
    const Point point = at(column);
    return rank_of(writer_.evaluate(loops_.key, {&point, 1})[0], loops_.descending);
  }

  Value goes_before(Value other) const {
    const Value rank = rank_at(other);
    return ir::select(other < column_, rank <= own_, rank < own_);
  }

  Value place_in_block() const {
    const Value first = column_ / kSortedByFirstPass * kSortedByFirstPass;
    const ir::Variable place = b_.variable(first);
    b_.loop(first, ir::min(first + kSortedByFirstPass, writer_.value(length_)), 1,
            [&](Value other) { place += ir::cast(goes_before(other), Type::U32); });
    return place;
  }

  // By binary search in the other run of the pair.
  Value place_in_pair() const {
    const Value run = writer_.argument(loops_.sorted), end = writer_.value(length_);
    const Value first = ir::min((column_ & ~(run - 1)) ^ run, end);
    const ir::Variable low = b_.variable(first), high = b_.variable(ir::min(first + run, end));
    b_.loop_while([&] { return low.get() < high.get(); },
                  [&] {
                    const Value from = low, to = high;
                    const Value middle = (from + to) >> 1;
                    const Value is_before = goes_before(middle);
                    low.set(ir::select(is_before, middle + 1, from));
                    high.set(ir::select(is_before, to, middle));
                  });
    return (column_ & ~run) + (low.get() - first);
  }

  KernelWriter& writer_;
  ir::Builder& b_;
  const loops::Sort& loops_;
  Point point_;
  Sym length_;
  Value column_, own_;
};

}  // namespace

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Sort& loops,
                         const DeviceProfile& profile) {
  const Variables order = in_memory_order(loops.all, kernel.writes[0].offset);
  KernelWriter writer("sort", 128, kernel, profile);
  return writer.for_each_invocation(kernel.count(order), [&](const Index& element) {
    SortPass(writer, loops, writer.moved(writer.origin(), order, element)).write();
  });
}

}  // namespace vkc
