#include "shaders/index.h"

#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <random>

#include "core/passes/views.h"
#include "shaders/schedule.h"

namespace vkc::testing {
namespace {

using Kind = Index::Atom::Kind;

// As a kernel computes it, in 32 unsigned bits.
uint32_t value_of(const Index& index, uint32_t variable) {
  auto sum = static_cast<uint32_t>(index.constant.hint());
  for (const auto& [atom, coefficient] : index.terms) {
    uint64_t value = atom->kind == Kind::Variable ? variable : value_of(atom->operand, variable);
    if (atom->kind == Kind::Quotient) value /= atom->size.hint();
    sum += value * coefficient.hint();
  }
  return sum;
}

TEST_CASE("splitting and joining axes leaves no division", "[shaders]") {
  Symbols symbols;
  const Shape shape{symbols.new_integer(3, 2), symbols.new_integer(5, 2) + 1, 1, 12};
  const Index position = leaf(Kind::Variable, 0, floor_div(element_count(shape), 4)) * 4 + 3;
  const Coordinates at = unflatten(position, shape);
  CHECK(same(flatten(at, shape), position));
  CHECK(is_multiple(at[3] - 3, 4));
  CHECK(same(unflatten(flatten(at, shape), {shape[0], shape[1] * 12})[0], at[0]));
}

TEST_CASE("a reciprocal divides every 31-bit number exactly", "[shaders]") {
  const Symbols symbols;
  Bindings bindings(symbols);
  for (const int64_t divisor :
       {1L, 2L, 3L, 7L, 641L, 65'537L, (1L << 30) + 1, (1L << 31) - 1, 1L << 40}) {
    const auto part = [&](Reciprocal::Part which) {
      return static_cast<uint32_t>(
          std::get<int64_t>(value_in(bindings, Reciprocal{divisor, which})));
    };
    const int64_t last_multiple = INT32_MAX / divisor * divisor;
    for (const int64_t x : {int64_t{INT32_MAX}, last_multiple, std::max(last_multiple - 1, 0L)}) {
      CHECK(x * part(Reciprocal::Multiplier) >> (31 + part(Reciprocal::Shift)) == x / divisor);
    }
  }
}

TEST_CASE("indices through random views are right up to a billion elements", "[shaders]") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const auto any_shape = [&](int64_t count) {
      Shape shape;
      for (int axis = 0; axis < 3; ++axis) {
        shape.emplace_back(std::gcd<int64_t>(count, 1 + random() % 5000));
        count /= shape.back().hint();
      }
      shape.insert(shape.begin() + random() % 4, count);
      return shape;
    };
    Graph g;
    const Shape start = any_shape(round % 2 ? 1'102'701'600 : 720);
    NodeId x = g.load(g.add_port({DType::U8, start, Layout::dense(0, start).strides}));
    for (int step = 0; step < 3; ++step) {
      x = g.permute(x, random() % 2 ? std::vector{1, 3, 0, 2} : std::vector{0, 2, 1, 3});
      const int axis = random() % 4;
      const int64_t size = g[x].shape[axis].hint(), stride = 1 + random() % 2;
      if (random() % 2) x = g.slice(x, axis, size - 1, (size + stride - 1) / stride, -stride);
      x = g.reshape(x, any_shape(element_count(g[x].shape).hint()));
    }
    const auto offset_of = [&](const Index& position) {
      Coordinates at = unflatten(position, g[x].shape);
      for (NodeId id = x; is_view(g[id]); id = g[id].inputs[0]) at = through_view(g, g[id], at);
      return flatten(at, start);
    };
    const int64_t count = element_count(g[x].shape).hint();
    const Index general = offset_of(leaf(Kind::Variable, 0, count));
    for (const int64_t position : {int64_t{0}, count - 1, static_cast<int64_t>(random() % count)}) {
      if (value_of(general, position) != offset_of(position).constant.hint()) FAIL(to_string(g));
    }
  }
}

}  // namespace
}  // namespace vkc::testing
