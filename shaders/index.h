#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/graph/sym.h"

namespace vkc {

// A coordinate or an offset in a kernel: a constant plus multiples of atoms, computed modulo 2^32.
//
// There is no remainder atom: x % n is x - n*(x / n). The pieces of a reshape therefore cancel when
// strides put them back together, and only the divisions that matter reach the kernel.
struct Index {
  struct Atom;
  struct Term {
    std::shared_ptr<const Atom> atom;
    Sym coefficient;
  };

  Index(Sym value = 0) : constant(value) {}  // NOLINT(google-explicit-constructor)
  template <std::integral T>
  Index(T value) : constant(static_cast<int64_t>(value)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Term> terms;
  Sym constant;
  // Some of its numbers were cut to 32 bits, so they no longer tell its range or its divisors.
  bool wrapped = false;
};

// An integer from 0 to `highest`.
struct Index::Atom {
  enum class Kind : uint8_t {
    Variable,  // loop variable `id` of a fused kernel
    Data,      // the value of its expression `id`, forced into range
    Computed,  // instruction `id` of the kernel being written
    Quotient,  // operand / size
    Clamp,     // operand if it is from 0 to size - 1, and otherwise size - 1
  };

  Kind kind;
  int id = 0;
  Index operand;
  Sym size;
  Sym highest;
  int complexity = 1;
};

using Coordinates = std::vector<Index>;

// A Variable, Data or Computed atom that is below `extent`.
Index leaf(Index::Atom::Kind kind, int id, Sym extent);
Index operator+(Index a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator*(Index a, Sym factor);
// `dividend` must be from 0 to 2^31 - 1.
Index divide(const Index& dividend, Sym divisor);
Index clamp(const Index& index, Sym extent);

bool same_terms(const Index& a, const Index& b);
bool same(const Index& a, const Index& b);
bool always_within(const Index& index, Sym extent);
bool never_within(const Index& index, Sym extent);
bool is_multiple(const Index& index, int64_t factor);
// The number of atoms, counting nested ones.
int complexity(const Index& index);

// Between coordinates and positions in row-major order.
Index flatten(const Coordinates& at, const Shape& shape);
Coordinates unflatten(const Index& position, const Shape& shape);

void for_each_leaf(const Index& index, const std::function<void(const Index::Atom&)>& visit);
// Replaces every leaf, and simplifies again.
Index substitute(const Index& index, const std::function<Index(const Index::Atom&)>& replacement);

}  // namespace vkc
