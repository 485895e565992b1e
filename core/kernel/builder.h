#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/graph/dtype.h"
#include "core/kernel/features.h"
#include "core/kernel/ir.h"

// Writes kernels the way one writes a shader:
//
//   Builder b("row_sums", 64, device.profile());
//   BufferRef in = b.buffer(DType::F32), out = b.buffer(DType::F32);
//   Value rows = b.parameter(Type::U32), columns = b.parameter(Type::U32);
//   Value row = b.global_id();
//   b.when(row < rows, [&] {
//     Variable sum = b.variable(b.f32(0));
//     b.loop(0, columns, 1, [&](Value i) { sum += b.load(in, row * columns + i); });
//     b.store(out, row, sum);
//   });
//   Kernel kernel = b.finish();
//
// Constants fold, equal pure expressions are shared, and unused values are dropped. Misuse (mixed
// types, a value used after its block, a feature that the device lacks) throws std::logic_error.
namespace vkc {
enum class UnaryOp : uint8_t;
enum class BinaryOp : uint8_t;
}  // namespace vkc

namespace vkc::ir {

class Builder;

// The type that a DType is loaded as: narrow floats as F32, narrow integers as I32.
Type value_type(DType dtype);

// Whether kernels can hold `dtype`.
bool supports(const KernelFeatures& features, DType dtype);

// A scalar in a kernel. A C++ number converts to a literal, which takes the type of the value that
// it meets; on its own an integer literal is u32, and a real one f32.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, Id id) : builder_(builder), id_(id) {}
  template <std::integral T>
  Value(T literal)  // NOLINT(google-explicit-constructor)
      : literal_type_(std::same_as<T, bool> ? Type::Bool : Type::U32),
        integer_(static_cast<int64_t>(literal)) {}
  template <std::floating_point T>
  Value(T literal)  // NOLINT(google-explicit-constructor)
      : literal_type_(Type::F32), real_(literal) {}

  Type type() const;
  // False for a default-constructed value.
  bool exists() const { return builder_ != nullptr || literal_type_ != Type::Void; }
  // The value of an integer or bool that is known while building.
  std::optional<int64_t> known() const;
  // Null for a literal.
  Builder* builder() const { return builder_; }
  Id id() const { return id_; }

 private:
  friend class Builder;
  Builder* builder_ = nullptr;
  Id id_ = kNone;
  Type literal_type_ = Type::Void;
  int64_t integer_ = 0;
  double real_ = 0;
};

// A mutable scalar, private to each invocation. Copies name the same variable.
class Variable {
 public:
  Variable(Builder* builder, int index) : builder_(builder), index_(index) {}
  Value get() const;
  void set(Value value) const;
  operator Value() const { return get(); }  // NOLINT(google-explicit-constructor)
  void operator+=(Value value) const;

 private:
  Builder* builder_;
  int index_;
};

struct BufferRef {
  int index = -1;  // its position among a launch's bindings
  DType dtype = DType::F32;
};

struct SharedRef {
  int index = -1;
};

class Builder {
 public:
  Builder(std::string name, uint32_t workgroup_size, const KernelFeatures& features);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const KernelFeatures& features() const;
  uint32_t workgroup_size() const;
  Kernel finish();

  // Declarations. Each may come at any point, even in a block, and is visible everywhere. A launch
  // gives buffers and parameters in the order of their declaration.
  BufferRef buffer(DType dtype);
  Value parameter(Type type);  // any number of them; not Bool
  SharedRef shared(Type type, uint32_t count);
  // Set to `initial` here.
  Variable variable(Value initial);

  // A literal as a constant of the given type. A value that is no literal must have that type.
  Value constant(Type type, Value literal);
  Value boolean(bool value) { return constant(Type::Bool, value); }
  Value u32(uint32_t value) { return constant(Type::U32, value); }
  Value i32(int32_t value) { return constant(Type::I32, value); }
  Value i64(int64_t value) { return constant(Type::I64, value); }
  Value f32(double value) { return constant(Type::F32, value); }

  // All u32.
  Value local_id();
  Value group_id(int axis = 0);
  Value group_count(int axis = 0);
  Value global_id();    // group_id(0) * workgroup_size() + local_id()
  Value subgroup_id();  // within the workgroup
  Value lane_id();      // within the subgroup

  // Indices are of any integer type, count elements, and must be in range: the CPU device throws on
  // one that is not. Values have the buffer's `value_type`; a store rounds or wraps to its DType.
  // Invocations may write neighbouring elements of any DType at once.
  Value load(BufferRef buffer, Value index);
  void store(BufferRef buffer, Value index, Value value);
  // 1, 2 or 4 elements from `index`, which is a multiple of that width.
  std::vector<Value> load_vector(BufferRef buffer, Value index, int width);
  void store_vector(BufferRef buffer, Value index, std::span<const Value> values);
  // On I32 buffers.
  void atomic_or(BufferRef buffer, Value index, Value value);
  void atomic_max(BufferRef buffer, Value index, Value value);

  Value load(SharedRef array, Value index);
  void store(SharedRef array, Value index, Value value);
  // Orders accesses to shared arrays. The whole workgroup must reach it together.
  void barrier();

  // The whole of a full subgroup must reach these together. They take any type.
  // `op` is Add, Mul, Min, Max (NaN wins), And or Or; every lane gets the result.
  Value subgroup_reduce(BinaryOp op, Value value);
  Value shuffle(Value value, Value lane);
  Value shuffle_xor(Value value, Value mask);

  using Block = std::function<void()>;
  void when(Value condition, const Block& then, const Block& otherwise = nullptr);
  // A select that evaluates only the side that it takes, as a guarded load needs.
  Value choose(Value condition, const std::function<Value()>& then, Value otherwise);
  // for (i = begin; i < end; i += step). Never unrolled: a C++ loop does that.
  void loop(Value begin, Value end, Value step, const std::function<void(Value)>& body);
  void loop_while(const std::function<Value()>& condition, const Block& body);

  // One instruction, folded and shared where it can be. Schedules need only the functions below.
  Value emit(Op op, Type type, std::span<const Value> operands, uint64_t immediate = 0,
             int width = 1);
  const Instruction& instruction(Id id) const;

 private:
  friend class Variable;
  friend Value cast(Value x, DType dtype);
  // Between a narrow type's value and its stored bits, zero-extended to u32.
  Value narrow(Value value, DType dtype);
  Value widen(Value bits, DType dtype);
  void atomic(Op op, BufferRef buffer, Value index, Value value);

  struct State;
  std::unique_ptr<State> state_;
};

// The graph's ops, with the graph's semantics, on every input. Shifts by a count out of range give
// what shifting one bit at a time would; x / 0 and x % 0 on integers give some value.
Value unary(UnaryOp op, Value x);
Value binary(BinaryOp op, Value a, Value b);

// The graph's Cast: `x` as a `value_type(dtype)`, rounded through f16 or bf16, or wrapped through
// a narrow integer.
Value cast(Value x, DType dtype);
// As C's casts. Floats truncate; NaN and those out of range give the lowest integer, as on x86.
Value cast(Value x, Type type);
Value bitcast(Value x, Type type);

// Cheap operators, for indices and accumulators. Unlike `binary`, they leave undefined an integer
// divisor of 0, MIN / -1, a shift count out of range, and NaN in `min` and `max`. Prefer u32 for
// indices: it divides fastest.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator%(Value a, Value b);  // integers
Value operator-(Value x);
Value operator&(Value a, Value b);
Value operator|(Value a, Value b);
Value operator^(Value a, Value b);
Value operator~(Value x);
Value operator<<(Value a, Value b);
Value operator>>(Value a, Value b);
Value operator==(Value a, Value b);
Value operator!=(Value a, Value b);
Value operator<(Value a, Value b);
Value operator<=(Value a, Value b);
Value operator>(Value a, Value b);
Value operator>=(Value a, Value b);
Value operator&&(Value a, Value b);  // both sides are evaluated
Value operator||(Value a, Value b);
Value operator!(Value x);
Value min(Value a, Value b);
Value max(Value a, Value b);
// a * b + c, on integers too. Nothing else is ever contracted, so use it in inner loops.
Value fma(Value a, Value b, Value c);
Value select(Value condition, Value a, Value b);

}  // namespace vkc::ir
