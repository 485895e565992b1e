// Folding, in the builder and in drivers, must not change a result. Each random program runs as it
// is, and again on the CPU device with its constants hidden in parameters, where nothing can fold.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "core/device/cpu.h"
#include "core/graph/graph.h"
#include "core/kernel/scalar.h"
#include "tests/cpp/device/fixture.h"

namespace vkc::testing {
namespace {

using ir::Type;
using ir::Value;

constexpr int kSteps = 150;
const std::vector<double> kNumbers = {0,  -0.0, 1,        -1,   2,        0.5,      -2.5,      8,
                                      31, 255,  16777217, -3e9, 70000.25, INFINITY, -INFINITY, NAN};

class RandomProgram {
 public:
  RandomProgram(const DeviceProfile& profile, unsigned seed, bool hide_constants,
                std::vector<DType> dtypes)
      : builder_("random", 16, profile),
        random_(seed),
        hide_constants_(hide_constants),
        dtypes_(std::move(dtypes)) {
    const ir::BufferRef in = builder_.buffer(DType::F32), out = builder_.buffer(DType::I64);
    values_ = {builder_.load(in, builder_.local_id()), builder_.load(in, builder_.group_id())};
    for (int step = 0; step < kSteps; ++step) {
      values_.push_back(next_value());
      builder_.store(out, builder_.global_id() * kSteps + step, comparable(values_.back()));
    }
  }

  std::vector<int64_t> run(Device& device) {
    std::vector<float> in(kNumbers.begin(), kNumbers.end());
    std::vector<int64_t> out(in.size() * in.size() * kSteps);
    launch(device, builder_, {range(in), range(out, Access::Write)}, in.size(), arguments_);
    return out;
  }

 private:
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  // All NaNs are alike.
  static Value comparable(Value x) {
    if (!is_float(x.type())) return cast(x, Type::I64);
    const Value bits = bitcast(x, x.type() == Type::F32 ? Type::I32 : Type::I64);
    return select(unary(UnaryOp::IsNan, x), -1, cast(bits, Type::I64));
  }

  Value operand(Type type) {
    if (type == Type::Bool || random_() % 3 != 0) return cast(pick(values_), type);
    const double number = pick(kNumbers);
    const auto whole = ir::convert<int64_t>(number);
    if (!hide_constants_) return builder_.constant(type, is_float(type) ? Value(number) : whole);
    arguments_.push_back(is_float(type) ? Argument(number) : whole);
    return builder_.parameter(type);
  }

  // Only ops that every device rounds alike.
  Value next_value() {
    using enum BinaryOp;
    const DType dtype = pick(dtypes_);
    const Type type = ir::value_type(dtype);
    const Value a = operand(type), b = operand(type);
    const unsigned kind = random_() % 8;
    if (kind == 0) return cast(a, dtype);
    if (kind == 1) return select(operand(Type::Bool), a, b);
    if (kind == 2) return binary(pick<BinaryOp>({Equal, NotEqual, Less, LessEqual}), a, b);
    if (type == Type::Bool) return binary(pick<BinaryOp>({And, Or, Xor, Min, Max}), a, b);
    if (kind == 3) {
      using enum UnaryOp;
      return unary(pick<UnaryOp>({Neg, Abs, Floor, Trunc, RoundEven, IsNan}), a);
    }
    if (is_float(type)) return binary(pick<BinaryOp>({Add, Sub, Mul, Min, Max}), a, b);
    return binary(
        pick<BinaryOp>({Add, Sub, Mul, Div, Rem, Min, And, Or, Xor, ShiftLeft, ShiftRight}), a, b);
  }

  ir::Builder builder_;
  std::mt19937 random_;
  bool hide_constants_;
  std::vector<DType> dtypes_;
  std::vector<Value> values_;
  std::vector<Argument> arguments_;
};

}  // namespace

TEST_CASE("random programs give the same results folded and unfolded", "[kernel]") {
  const auto device = each_device();
  const auto reference = open_cpu_device({});
  std::vector<DType> dtypes = {DType::Bool, DType::I8, DType::I32, DType::I64};
  // Without float controls, a driver is free to fold x * 0 and x - x.
  if (device->profile().float_controls) dtypes.insert(dtypes.end(), {DType::F16, DType::F32});
  if (device->profile().float_controls && device->profile().float64) dtypes.push_back(DType::F64);
  for (unsigned seed = 0; seed < 20; ++seed) {
    const auto got = RandomProgram(device->profile(), seed, false, dtypes).run(*device);
    const auto wanted = RandomProgram(reference->profile(), seed, true, dtypes).run(*reference);
    const size_t matching = std::ranges::mismatch(got, wanted).in1 - got.begin();
    CAPTURE(seed, matching % kSteps);
    CHECK(matching == got.size());
  }
}

TEST_CASE("a cast is not undone by the next one", "[kernel]") {
  const auto device = each_device();
  if (!device->profile().float64) return;
  std::vector<double> in = {16777215.5, -0.5}, out(in.size());
  const auto through = [&](DType dtype) {
    map(*device, {DType::F64, DType::F64}, {range(in), range(out, Access::Write)}, in.size(),
        [&](const auto& x) { return cast(cast(x[0], dtype), DType::F64); });
    return out;
  };
  CHECK(through(DType::F32)[0] == 16777216);
  CHECK_FALSE(std::signbit(through(DType::I64)[1]));
}

}  // namespace vkc::testing
