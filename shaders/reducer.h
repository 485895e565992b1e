#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "core/kernel/builder.h"

namespace vkc {

// A reduction of some of the elements. Only the Arg forms have a position.
struct Partial {
  ir::Value value, position;
};

// The running state of one reduction in one invocation.
class Reducer {
 public:
  Reducer(ir::Builder& builder, ReduceOp op, DType dtype);

  Partial element(ir::Value value, ir::Value position) const;
  Partial combine(const Partial& a, const Partial& b) const;
  Partial across_subgroup(Partial partial) const;

  void accumulate(const Partial& partial);
  Partial accumulated() const;
  // As the reduction's dtype.
  ir::Value result(const Partial& partial) const;

  bool finds_position() const { return op_ >= ReduceOp::ArgMin; }

 private:
  ir::Value identity() const;

  ir::Builder& builder_;
  ReduceOp op_;
  DType dtype_;
  ir::Type type_;
  ir::Variable value_;
  std::optional<ir::Variable> position_;
  // What rounding has dropped from a float sum so far.
  std::optional<ir::Variable> lost_;
};

}  // namespace vkc
