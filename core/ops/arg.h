#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/ops/tensor.h"

namespace vkc::ops {

enum class MemoryFormat : uint8_t { Preserve, Contiguous, ChannelsLast, ChannelsLast3d };

// An argument or result of an op. The op's signature has checked the kind before it is read.
struct Arg {
  enum class Kind : uint8_t {
    None,
    Tensor,
    Bool,
    Int,
    Float,
    DType,
    Text,
    MemoryFormat,
    Cpu,
    Strided,
    Ellipsis,
    Slice,
    List,
    Tuple,
    Size,
    Other,
  };

  // NOLINTBEGIN(google-explicit-constructor): ops return and pass plain values
  Arg(Kind kind = Kind::None, std::vector<Arg> items = {}) : kind(kind), items(std::move(items)) {}
  Arg(const Tensor& tensor) : kind(Kind::Tensor), pointer(&tensor) {}
  Arg(Sym value) : kind(Kind::Int), integer(value) {}
  Arg(Real value) : kind(Kind::Float), real(value) {}
  Arg(DType value) : kind(Kind::DType), integer(static_cast<int64_t>(value)) {}
  Arg(MemoryFormat value) : kind(Kind::MemoryFormat), integer(static_cast<int64_t>(value)) {}
  operator const Tensor&() const { return *pointer; }
  // NOLINTEND(google-explicit-constructor)

  static Arg boolean(bool value) {
    Arg arg(Kind::Bool);
    arg.integer = value ? 1 : 0;
    return arg;
  }
  static Arg string(std::string value) {
    Arg arg(Kind::Text);
    arg.text = std::move(value);
    return arg;
  }
  // A result of the type torch.return_types.`name`.
  static Arg named_tuple(std::string name, std::vector<Arg> items) {
    Arg arg(Kind::Tuple, std::move(items));
    arg.text = std::move(name);
    return arg;
  }

  bool given() const { return kind != Kind::None; }
  bool is_tensor() const { return kind == Kind::Tensor; }
  bool is_scalar() const { return kind == Kind::Bool || kind == Kind::Int || kind == Kind::Float; }
  bool is_sequence() const {
    return kind == Kind::List || kind == Kind::Tuple || kind == Kind::Size;
  }

  const Tensor& tensor() const { return *pointer; }
  bool flag() const { return integer.hint() != 0; }
  DType dtype() const { return static_cast<DType>(integer.hint()); }
  DType dtype_or(DType fallback) const { return given() ? dtype() : fallback; }
  MemoryFormat format() const { return static_cast<MemoryFormat>(integer.hint()); }

  // The items of a list of integers, or a lone integer as a list of one.
  Shape integers() const {
    if (kind == Kind::Int) return {integer};
    Shape values;
    for (const Arg& item : items) values.push_back(item.integer);
    return values;
  }

  template <typename Visit>
  void for_each_tensor(const Visit& visit) const {
    if (is_tensor()) visit(*pointer);
    for (const Arg& item : items) item.for_each_tensor(visit);
  }

  Kind kind;
  const Tensor* pointer = nullptr;
  Sym integer;
  Real real;
  std::string text;
  std::vector<Arg> items;
};

using Args = const std::vector<Arg>&;

}  // namespace vkc::ops
