#include <limits>

#include "core/graph/graph.h"
#include "core/kernel/builder_state.h"

namespace vkc::ir {
namespace {

void require_subgroups(const Builder& builder) {
  const uint32_t size = builder.features().subgroup_size;
  require(size != 0, "the device has no subgroup operations");
  require(builder.workgroup_size() % size == 0, "a workgroup is made of whole subgroups");
}

Value exchange(Builder& builder, Op op, Value value, Value lane) {
  require_subgroups(builder);
  value = builder.constant(value.type(), value);
  lane = lane.builder() ? convert(lane, Type::U32) : builder.constant(Type::U32, lane);
  if (value.type() == Type::I64) {  // whole, it would need one more device feature
    const Value low = exchange(builder, op, convert(value, Type::U32), lane);
    const Value high = exchange(builder, op, convert(value >> 32, Type::U32), lane);
    const Value upper = convert(high, Type::I64) << 32;
    return upper | convert(low, Type::I64);
  }
  const Value operands[] = {value, lane};
  return builder.emit(op, value.type(), operands);
}

}  // namespace

Value Builder::subgroup_id() {
  require_subgroups(*this);
  return emit(Op::SubgroupId, Type::U32, {});
}

Value Builder::lane_id() {
  require_subgroups(*this);
  return emit(Op::LaneId, Type::U32, {});
}

Value Builder::shuffle(Value value, Value lane) {
  return exchange(*this, Op::Shuffle, value, lane);
}

Value Builder::shuffle_xor(Value value, Value mask) {
  return exchange(*this, Op::ShuffleXor, value, mask);
}

Value Builder::subgroup_reduce(BinaryOp op, Value value) {
  using enum BinaryOp;
  require_subgroups(*this);
  require(op == Add || op == Mul || op == Min || op == Max || op == And || op == Or,
          "this op is no reduction");
  value = constant(value.type(), value);
  if (value.type() == Type::Bool) {
    const bool any = op == Add || op == Max || op == Or;
    return subgroup_reduce(any ? Max : Min, cast(value, Type::U32)) != 0;
  }
  if (value.type() == Type::I64 || op == And || op == Or) {
    for (uint32_t mask = 1; mask < features().subgroup_size; mask *= 2) {
      value = binary(op, value, shuffle_xor(value, mask));
    }
    return value;
  }
  if (op == Add || op == Mul)
    return emit_like(op == Add ? Op::SubgroupAdd : Op::SubgroupMul, value);
  const Value extreme = emit_like(op == Min ? Op::SubgroupMin : Op::SubgroupMax, value);
  if (!is_float(value.type())) return extreme;
  return select(subgroup_reduce(Or, unary(UnaryOp::IsNan, value)),
                std::numeric_limits<double>::quiet_NaN(), extreme);
}

}  // namespace vkc::ir
