#pragma once

// For ops that eager composes of other ops: the same composition gives the same dtype and strides.

#include <concepts>

#include "core/ops/op_table.h"

namespace vkc::ops {

// An argument whose methods and operators are ops of the table.
class Eager {
 public:
  Eager(Builder& builder, Arg arg) : builder_(&builder), arg_(std::move(arg)) {}

  operator Arg() const { return arg_; }  // NOLINT(google-explicit-constructor)
  const Tensor& tensor() const { return arg_.tensor(); }
  Sym size(int axis) const { return tensor().sizes[axis < 0 ? axis + rank() : axis]; }
  int rank() const { return tensor().rank(); }
  Eager operator[](size_t position) const { return {*builder_, arg_.items[position]}; }

  template <typename... Rest>
  Eager op(std::string_view name, const Rest&... rest) const {
    return {*builder_, call(*builder_, name, {arg_, as_arg(rest)...})};
  }
  Eager joined_to(const Eager& next, int axis) const {
    return Eager(*builder_, {Arg::Kind::List, {arg_, next}}).op("cat", axis);
  }
  Eager operator+(const auto& other) const { return op("add", other); }
  Eager operator-(const auto& other) const { return op("sub", other); }
  Eager operator*(const auto& other) const { return op("mul", other); }
  Eager operator/(const auto& other) const { return op("div", other); }
  Eager operator-() const { return op("neg"); }

 private:
  static Arg as_arg(Arg arg) { return arg; }
  static Arg as_arg(std::same_as<bool> auto flag) { return Arg::boolean(flag); }
  static Arg as_arg(std::signed_integral auto integer) { return Sym(integer); }
  static Arg as_arg(std::floating_point auto real) { return Real{real}; }
  template <typename Item>
  static Arg as_arg(const std::vector<Item>& items) {
    Arg tuple(Arg::Kind::Tuple);
    for (const Item& item : items) tuple.items.push_back(as_arg(item));
    return tuple;
  }

  Builder* builder_;
  Arg arg_;
};

}  // namespace vkc::ops
