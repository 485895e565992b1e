#include "core/graph/sym.h"

#include <catch2/catch_test_macros.hpp>
#include <random>
#include <stdexcept>

namespace vkc {
namespace {

using Guards = std::vector<std::string>;

TEST_CASE("equal expressions have one normal form", "[graph]") {
  Symbols symbols;
  const Sym a = symbols.new_integer(6, 2), b = symbols.new_integer(10, 2);
  CHECK(same(a * b, b * a));
  CHECK(same(floor_div(a * b * 4, b * 2), a * 2));
  CHECK(same(floor_div((a + 1) * b, a + 1), b));
  CHECK(same(floor_mod(a * 8 + 3, 4), 3));
  CHECK(same((a + b) * (a - b), a * a - b * b));
  CHECK(same(max(a * b, 1), a * b));
  CHECK(to_string(a * b * 2 - floor_div(a, 4) + 1) == "2*s1*s0 - (s0 // 4) + 1");
  CHECK(symbols.guards() == Guards{"s0 >= 2", "s1 >= 2"});
}

TEST_CASE("a comparison adds a guard only if bounds do not settle it", "[graph]") {
  Symbols symbols;
  const Sym a = symbols.new_integer(6, 2), b = symbols.new_integer(6, 2);
  CHECK((a != 1 && a * b > 3 && a < a + b && min(a, 5) <= a));
  CHECK(symbols.guards() == Guards{"s0 >= 2", "s1 >= 2"});
  CHECK((a < 100 && a * 2 < 100 && a < 70 && a == b));
  CHECK(symbols.guards() == Guards{"s0 >= 2 and s0 <= 49", "s1 >= 2", "s1 - s0 == 0"});
  CHECK(same(resolve(b), a));

  Bindings bindings(symbols);
  CHECK((bindings.match(a, 50) && bindings.match(b, 50) && !bindings.match(a + 1, 50)));
  CHECK(bindings.failed_guard() == "s0 >= 2 and s0 <= 49 (got 50)");
}

TEST_CASE("overflow and division by zero throw when traced and fail the guards later", "[graph]") {
  Symbols symbols;
  const Sym a = symbols.new_integer(3);
  CHECK_THROWS_AS(a * INT64_MAX, std::overflow_error);
  CHECK_THROWS_AS(floor_div(1, a - 3), std::domain_error);
  CHECK(floor_div(a * a, a).hint() == 3);
  for (const auto& [value, holds] :
       {std::pair{int64_t{-7}, true}, {0, false}, {INT64_MAX, false}}) {
    Bindings bindings(symbols);
    bindings.match(a, value);
    CHECK(bindings.guards_hold() == holds);
  }
}

TEST_CASE("a specialized real keeps its bits", "[graph]") {
  Symbols symbols;
  const Real zero = symbols.new_real(0.0);
  symbols.specialize(zero);
  Bindings bindings(symbols);
  bindings.bind(zero, -0.0);
  CHECK(bindings.failed_guard() == "r0 == 0 (got -0)");
}

TEST_CASE("a long loop of arithmetic nests without limit", "[graph]") {
  Symbols symbols;
  const Sym seed = symbols.new_integer(1);
  const auto iterate = [](Sym x) {
    Sym total = 0;
    for (int turn = 0; turn < 20'000; ++turn) total = total + (x = floor_mod(x * 31 + 7, 1009));
    return total;
  };
  const Sym total = iterate(seed);
  Bindings bindings(symbols);
  bindings.match(seed, 2);
  CHECK(bindings[total] == iterate(2).hint());
}

// Runs one random program of arithmetic and comparisons, and returns all that it saw.
std::vector<Sym> run_program(int seed, std::vector<Sym> values) {
  std::mt19937 random(seed);
  for (int step = 0; step < 12; ++step) {
    const Sym a = values[random() % values.size()];
    const size_t other = random() % (values.size() + 7);
    const Sym b = other < 7 ? Sym(static_cast<int>(other) - 2) : values[other - 7];
    switch (random() % 10) {
      case 0: values.push_back(a + b); break;
      case 1: values.push_back(a - b); break;
      case 2: values.push_back(step < 4 ? a * b : -a); break;
      case 3: values.push_back(b == 0 ? a : floor_div(a, b)); break;
      case 4: values.push_back(b == 0 ? a : floor_mod(a, b)); break;
      case 5: values.push_back(b == 0 ? a : ceil_div(a, b)); break;
      case 6: values.push_back(min(a, b)); break;
      case 7: values.push_back(max(a, b)); break;
      case 8: values.push_back(a < b ? a + 1 : b); break;
      default: values.push_back(a == b ? a * 2 : b); break;
    }
  }
  return values;
}

TEST_CASE("wherever the guards hold, symbolic arithmetic agrees with plain", "[graph]") {
  int admitted = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    Symbols symbols;
    const Sym a = symbols.new_integer(seed % 7, 0), b = symbols.new_integer(seed % 11 - 4);
    const std::vector<Sym> traced = run_program(seed, {a, b});
    for (int i = 0; i < 7 * 11; ++i) {
      Bindings bindings(symbols);
      bindings.match(a, i % 7);
      bindings.match(b, i % 11 - 4);
      if (!bindings.guards_hold()) {
        if (i == seed % 77) FAIL("seed " << seed << " refuses its own values");
        continue;
      }
      ++admitted;
      const std::vector<Sym> plain = run_program(seed, {i % 7, i % 11 - 4});
      for (size_t k = 0; k < plain.size(); ++k) {
        if (bindings[traced[k]] != plain[k].hint()) FAIL("seed " << seed << ", values " << i);
      }
    }
  }
  CHECK(admitted > 50'000);
}

}  // namespace
}  // namespace vkc
