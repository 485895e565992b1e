// The float ops against the C library, on special values, ordinary ones and random bits.
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <format>
#include <limits>
#include <random>

#include "core/graph/graph.h"
#include "core/kernel/scalar.h"
#include "tests/cpp/device/fixture.h"

namespace vkc::testing {
namespace {

using Exact = long double;

template <class T>
constexpr DType kDType = sizeof(T) == 4 ? DType::F32 : DType::F64;

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T size : std::initializer_list<T>{0,
                                               1,
                                               2,
                                               3,
                                               4,
                                               10,
                                               0.5,
                                               1.5,
                                               2.5,
                                               1e-10,
                                               88.5,
                                               89,
                                               100,
                                               709.5,
                                               1e10,
                                               16777215,
                                               3.14159265358979,
                                               1.5707963267949,
                                               Limits::min(),
                                               Limits::denorm_min(),
                                               Limits::max(),
                                               Limits::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

// Every pair of special values, then random pairs.
template <class T>
std::pair<std::vector<T>, std::vector<T>> operand_pairs() {
  std::vector<T> a, b;
  for (const T first : special_values<T>()) {
    for (const T second : special_values<T>()) {
      a.push_back(first);
      b.push_back(second);
    }
  }
  // The double nearest to a multiple of pi/2, and powers that magnify a logarithm's error most.
  a.push_back(static_cast<T>(std::ldexp(6381956970095103.0, sizeof(T) == 8 ? 797 : 0)));
  b.push_back(1);
  for (int i = 0; sizeof(T) == 8 && i < 200; ++i) {
    a.push_back(1.41 - i * 1.234567e-4);
    b.push_back(2000.1 - i);
  }
  std::mt19937_64 random(1);
  const auto draw = [&]() -> T {
    const T unit = std::uniform_real_distribution<T>(-1, 1)(random);
    switch (random() % 6) {
      case 0: return ir::from_bits<T>(random());
      case 1: return 1 + unit / 64;
      case 2: return std::round(unit * 20);
      default: return std::ldexp(unit, static_cast<int>(random() % 12) - 3);
    }
  };
  for (int i = 0; i < 20000; ++i) {
    a.push_back(draw());
    b.push_back(draw());
  }
  return {a, b};
}

template <class T>
bool is_subnormal(Exact x) {
  return x != 0 && std::abs(x) < std::numeric_limits<T>::min();
}

// In units in the last place. NaN, infinity and the sign of zero must match.
template <class T>
double error(T got, Exact exact) {
  const auto wanted = static_cast<T>(exact);
  if (std::isnan(wanted) || std::isnan(got)) return std::isnan(wanted) == std::isnan(got) ? 0 : 1e9;
  if (std::signbit(wanted) != std::signbit(got)) return 1e9;
  if (got == wanted) return 0;
  const T size = std::min(std::abs(wanted), std::nextafter(std::numeric_limits<T>::max(), T(0)));
  const T unit = std::nextafter(size, std::numeric_limits<T>::max()) - size;
  return static_cast<double>(std::abs(got - exact) / unit);
}

template <class T, class Reference>
void check_accuracy(Device& device, const char* name, double allowed, Reference reference,
                    const std::function<ir::Value(const std::vector<ir::Value>&)>& function) {
  static auto [a, b] = operand_pairs<T>();
  std::vector<T> out(a.size());
  map(device, {kDType<T>, kDType<T>, kDType<T>}, {range(a), range(b), range(out, Access::Write)},
      a.size(), function);
  double worst = 0;
  std::string where;
  for (size_t i = 0; i < a.size(); ++i) {
    const Exact exact = reference(a[i], b[i]);
    const bool flushable = is_subnormal<T>(a[i]) || is_subnormal<T>(b[i]) || is_subnormal<T>(exact);
    if (flushable && !device.profile().subnormals && name != std::string_view("log")) continue;
    if (const double off = error(out[i], exact); off > worst) {
      worst = off;
      where = std::format("{}({}, {}) = {}, not {}", name, a[i], b[i], out[i], T(exact));
    }
  }
  INFO(device.name() << ", float controls " << device.profile().float_controls << ": " << where);
  CHECK(worst <= allowed);
}

struct UnaryCase {
  const char* name;
  UnaryOp op;
  double allowed;
  Exact (*reference)(Exact);
};

const UnaryCase kUnaryCases[] = {
    {"neg", UnaryOp::Neg, 0, [](Exact x) { return -x; }},
    {"abs", UnaryOp::Abs, 0, fabsl},
    {"exp", UnaryOp::Exp, 2, expl},
    {"expm1", UnaryOp::Expm1, 2.5, expm1l},
    {"log", UnaryOp::Log, 2, logl},
    {"log1p", UnaryOp::Log1p, 2, log1pl},
    {"sqrt", UnaryOp::Sqrt, 2, sqrtl},
    {"rsqrt", UnaryOp::Rsqrt, 2, [](Exact x) { return 1 / sqrtl(x); }},
    {"sin", UnaryOp::Sin, 3, sinl},
    {"cos", UnaryOp::Cos, 3, cosl},
    {"tanh", UnaryOp::Tanh, 3, tanhl},
    {"erf", UnaryOp::Erf, 2, erfl},
    {"floor", UnaryOp::Floor, 0, floorl},
    {"ceil", UnaryOp::Ceil, 0, ceill},
    {"trunc", UnaryOp::Trunc, 0, truncl},
    {"round", UnaryOp::RoundEven, 0, rintl},
    {"isnan", UnaryOp::IsNan, 0, [](Exact x) -> Exact { return std::isnan(x); }},
};

struct BinaryCase {
  const char* name;
  BinaryOp op;
  double allowed;
  Exact (*reference)(Exact, Exact);
};

// The reference is rounded twice, so a correctly rounded result may seem just over half a unit off.
const BinaryCase kBinaryCases[] = {
    {"add", BinaryOp::Add, 0.51, [](Exact a, Exact b) { return a + b; }},
    {"sub", BinaryOp::Sub, 0.51, [](Exact a, Exact b) { return a - b; }},
    {"mul", BinaryOp::Mul, 0.51, [](Exact a, Exact b) { return a * b; }},
    {"div", BinaryOp::Div, 2.5, [](Exact a, Exact b) { return a / b; }},
    {"rem", BinaryOp::Rem, 0, fmodl},
    {"pow", BinaryOp::Pow, 4, powl},
    {"atan2", BinaryOp::Atan2, 3, atan2l},
    {"min", BinaryOp::Min, 0, [](Exact a, Exact b) { return a < b || std::isnan(a) ? a : b; }},
    {"max", BinaryOp::Max, 0, [](Exact a, Exact b) { return a > b || std::isnan(a) ? a : b; }},
    {"eq", BinaryOp::Equal, 0, [](Exact a, Exact b) -> Exact { return a == b; }},
    {"ne", BinaryOp::NotEqual, 0, [](Exact a, Exact b) -> Exact { return a != b; }},
    {"lt", BinaryOp::Less, 0, [](Exact a, Exact b) -> Exact { return a < b; }},
    {"le", BinaryOp::LessEqual, 0, [](Exact a, Exact b) -> Exact { return a <= b; }},
};

}  // namespace

TEMPLATE_TEST_CASE("float ops match the C library", "[kernel]", float, double) {
  using T = TestType;
  const auto device = each_device();
  if (!ir::supports(device->profile(), kDType<T>)) return;
  for (const UnaryCase& test : kUnaryCases) {
    check_accuracy<T>(
        *device, test.name, test.allowed, [&](T x, T) { return test.reference(x); },
        [&](const auto& in) { return cast(unary(test.op, in[0]), kDType<T>); });
  }
  for (const BinaryCase& test : kBinaryCases) {
    check_accuracy<T>(*device, test.name, test.allowed, test.reference, [&](const auto& in) {
      return cast(binary(test.op, in[0], in[1]), kDType<T>);
    });
  }
}

TEST_CASE("a special constant gives what the same value in memory gives", "[kernel]") {
  const auto device = each_device();
  const auto check = [&](const BinaryCase& test, float constant, bool on_left) {
    CAPTURE(constant, on_left);
    check_accuracy<float>(
        *device, test.name, test.allowed,
        [&](float x, float) {
          return on_left ? test.reference(constant, x) : test.reference(x, constant);
        },
        [&](const auto& in) {
          return cast(on_left ? binary(test.op, constant, in[0]) : binary(test.op, in[0], constant),
                      DType::F32);
        });
  };
  for (const BinaryCase& test : kBinaryCases) {
    // Which of two zeros is the smaller is left open.
    if (test.op == BinaryOp::Min || test.op == BinaryOp::Max) continue;
    // Only float controls keep a driver from taking -0 + 0 for -0.
    if (!device->profile().float_controls && test.op <= BinaryOp::Sub) continue;
    for (const float constant : {0.0F, -0.0F, 1.0F, INFINITY}) {
      for (const bool on_left : {false, true}) check(test, constant, on_left);
    }
  }
  check_accuracy<float>(
      *device, "less itself", 0, [](float x, float) { return std::isfinite(x) ? 0 : NAN; },
      [](const auto& in) { return binary(BinaryOp::Sub, in[0], in[0]); });
  check_accuracy<float>(
      *device, "over a derived zero", 0, [](float x, float) { return x * INFINITY; },
      [](const auto& in) {
        const ir::Value i = in[0].builder()->local_id();
        return binary(BinaryOp::Div, in[0], cast(i & ~i, DType::F32));
      });
}

TEMPLATE_TEST_CASE("a whole power of up to 24 bits is exact", "[kernel]", float, double) {
  using T = TestType;
  const auto device = each_device();
  if (!ir::supports(device->profile(), kDType<T>)) return;
  std::vector<T> bases, exponents, wanted;
  for (int base = -300; base <= 300; ++base) {
    for (int exponent = 0; exponent <= 24 && std::abs(std::pow(base, exponent)) < 0x1p24;
         ++exponent) {
      bases.push_back(static_cast<float>(base));
      exponents.push_back(static_cast<float>(exponent));
      wanted.push_back(static_cast<float>(std::pow(base, exponent)));
    }
  }
  std::vector<T> out(bases.size());
  map(*device, {kDType<T>, kDType<T>, kDType<T>},
      {range(bases), range(exponents), range(out, Access::Write)}, out.size(),
      [](const auto& in) { return binary(BinaryOp::Pow, in[0], in[1]); });
  int wrong = 0;
  for (size_t i = 0; i < out.size(); ++i) wrong += out[i] != wanted[i];
  CHECK(wrong == 0);
}

}  // namespace vkc::testing
