#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "core/kernel/ir.h"

// What each pure op computes, for constant folding and for the CPU device. A bool is a uint32_t
// that is 0 or 1. Where the IR leaves a result undefined, these give some value and never trap.
namespace vkc::ir {

// Calls `visit` with a zero of the C++ type that holds `type`.
template <class Visit>
decltype(auto) with_type(Type type, Visit&& visit) {
  switch (type) {
    case Type::I32: return visit(int32_t{});
    case Type::I64: return visit(int64_t{});
    case Type::F32: return visit(float{});
    case Type::F64: return visit(double{});
    default: return visit(uint32_t{});
  }
}

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
uint64_t to_bits(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

template <class T>
T from_bits(uint64_t bits) {
  return std::bit_cast<T>(static_cast<BitsOf<T>>(bits));
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr auto lowest = static_cast<From>(std::numeric_limits<To>::min());
    constexpr auto past_highest = From(uint64_t{1} << (std::numeric_limits<To>::digits - 1)) * 2;
    return static_cast<To>(x >= lowest && x < past_highest ? x : 0);
  } else {
    return static_cast<To>(x);
  }
}

namespace detail {

template <class T, class Visit>
decltype(auto) with_float_function(Op op, Visit& visit) {
  switch (op) {
    case Op::Add: return visit([](T a, T b) { return a + b; });
    case Op::Sub: return visit([](T a, T b) { return a - b; });
    case Op::Mul: return visit([](T a, T b) { return a * b; });
    case Op::Div: return visit([](T a, T b) { return a / b; });
    case Op::Fma: return visit([](T a, T b, T c) { return a * b + c; });
    case Op::Neg: return visit([](T x) { return -x; });
    case Op::Abs: return visit([](T x) { return std::abs(x); });
    case Op::Sqrt: return visit([](T x) { return std::sqrt(x); });
    case Op::Floor: return visit([](T x) { return std::floor(x); });
    case Op::Ceil: return visit([](T x) { return std::ceil(x); });
    case Op::Trunc: return visit([](T x) { return std::trunc(x); });
    case Op::RoundEven: return visit([](T x) { return std::rint(x); });
    case Op::IsNan: return visit([](T x) -> uint32_t { return std::isnan(x); });
    default: throw std::logic_error("this kernel op does not take floats");
  }
}

template <class T, class Visit>
decltype(auto) with_integer_function(Op op, Visit& visit) {
  using U = BitsOf<T>;
  constexpr T kShiftMask = sizeof(T) * 8 - 1;
  switch (op) {
    case Op::Add: return visit([](T a, T b) { return T(U(a) + U(b)); });
    case Op::Sub: return visit([](T a, T b) { return T(U(a) - U(b)); });
    case Op::Mul: return visit([](T a, T b) { return T(U(a) * U(b)); });
    case Op::Neg: return visit([](T x) { return T(0 - U(x)); });
    case Op::Div:
      return visit([](T a, T b) {
        if (std::is_signed_v<T> && b == T(-1)) return T(0 - U(a));
        return b == 0 ? T(0) : T(a / b);
      });
    case Op::Rem: return visit([](T a, T b) { return b == 0 ? T(0) : T(U(a) % U(b)); });
    case Op::MulHigh: return visit([](T a, T b) { return T(uint64_t{U(a)} * U(b) >> 32); });
    case Op::And: return visit([](T a, T b) { return T(a & b); });
    case Op::Or: return visit([](T a, T b) { return T(a | b); });
    case Op::Xor: return visit([](T a, T b) { return T(a ^ b); });
    case Op::Not: return visit([](T x) { return T(~x); });
    case Op::ShiftLeft: return visit([](T a, T b) { return T(U(a) << (b & kShiftMask)); });
    case Op::ShiftRight: return visit([](T a, T b) { return T(a >> (b & kShiftMask)); });
    default: throw std::logic_error("this kernel op does not take integers");
  }
}

}  // namespace detail

// Calls `visit` with a lambda, with no captures, that computes `op`. `operand` is the type of the
// op's last operand.
template <class Visit>
decltype(auto) with_function(Op op, Type result, Type operand, Visit visit) {
  if (op == Op::Not && operand == Type::Bool) return visit([](uint32_t x) { return x ^ 1U; });
  return with_type(operand, [&]<class T>(T) {
    switch (op) {
      case Op::Min: return visit([](T a, T b) { return a < b ? a : b; });
      case Op::Max: return visit([](T a, T b) { return a > b ? a : b; });
      case Op::Equal: return visit([](T a, T b) -> uint32_t { return a == b; });
      case Op::NotEqual: return visit([](T a, T b) -> uint32_t { return a != b; });
      case Op::Less: return visit([](T a, T b) -> uint32_t { return a < b; });
      case Op::LessEqual: return visit([](T a, T b) -> uint32_t { return a <= b; });
      case Op::Select: return visit([](uint32_t pick, T a, T b) { return pick ? a : b; });
      case Op::Bitcast: return visit([](BitsOf<T> x) { return x; });
      case Op::Convert:
        return with_type(result,
                         [&]<class To>(To) { return visit([](T x) { return convert<To>(x); }); });
      default:
        if constexpr (std::is_floating_point_v<T>) {
          return detail::with_float_function<T>(op, visit);
        } else {
          return detail::with_integer_function<T>(op, visit);
        }
    }
  });
}

// The parameter and result types of such a lambda, as a null pointer to match a template against.
template <class Function>
constexpr auto kSignature = static_cast<decltype(+Function{})>(nullptr);

}  // namespace vkc::ir
