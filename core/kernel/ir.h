#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

// The kernel IR: scalar SSA with structured control flow, as one flat list of instructions.
//
// It holds only what SPIR-V, WGSL and a CPU can all do directly. Everything else (narrow types,
// transcendentals, NaN rules) is spelled out in it by `Builder`, which is the way to make a kernel.
namespace vkc::ir {

enum class Type : uint8_t { Void, Bool, I32, U32, I64, F32, F64 };

constexpr bool is_float(Type type) { return type == Type::F32 || type == Type::F64; }
constexpr bool is_signed(Type type) { return type == Type::I32 || type == Type::I64; }
constexpr bool is_int(Type type) { return is_signed(type) || type == Type::U32; }
constexpr int byte_size(Type type) { return type == Type::I64 || type == Type::F64 ? 8 : 4; }

// An instruction's position in `Kernel::code`, which also names its result.
using Id = int32_t;
constexpr Id kNone = -1;

// clang-format off
enum class Op : uint8_t {
  // Pure. Operands have one type, except for Select's condition.
  Constant,   // immediate: the bits
  Parameter,  // immediate: position in Kernel::parameters
  LocalId, GroupId, GroupCount, SubgroupId, LaneId,  // u32; immediate: the axis
  Add, Sub, Mul, Neg,  // integers wrap
  Div,                 // integers: rounds toward zero; undefined for x / 0 and MIN / -1
  Rem,                 // u32 only; undefined for x % 0
  MulHigh,             // u32 only: the upper half of the product
  Min, Max,            // undefined if an operand is NaN
  Fma,                 // rounds once or twice, as the device likes
  Abs, Sqrt, Floor, Ceil, Trunc, RoundEven, IsNan,  // floats only
  And, Or, Xor, Not,                                // bool and integers
  ShiftLeft, ShiftRight,  // undefined outside 0 .. bits - 1; signed types shift in the sign
  Equal, NotEqual, Less, LessEqual,
  Select,
  Convert,  // between number types; undefined for a float out of the integer's range
  Bitcast,  // between number types of one size
  Extract,  // immediate: which component of a wide Load

  // These see other invocations or earlier writes.
  Load,        // (index) of `width` elements; immediate: the buffer
  AtomicLoad,  // (index)
  SharedLoad,  // (index); immediate: the array
  Get,         // immediate: the variable
  SubgroupAdd, SubgroupMul, SubgroupMin, SubgroupMax,  // 32-bit numbers and f64
  Shuffle, ShuffleXor,                                 // (value, u32 lane or mask)

  // These have effects and no result.
  Store,                            // (index, `width` values)
  AtomicAnd, AtomicOr, AtomicMax,   // (index, value) on 32-bit integers
  SharedStore,                      // (index, value)
  Set,                              // (value)
  Barrier,                          // for the workgroup and its arrays
  If, Else, EndIf,                  // If takes the condition
  Loop, While, EndLoop,             // each loop has one While, which leaves it on false
};
// clang-format on

constexpr bool is_pure(Op op) { return op < Op::Load; }
constexpr bool has_effect(Op op) { return op >= Op::Store; }

// A result can be used from there to the end of its block. Variables carry values further.
struct Instruction {
  Op op;
  Type type = Type::Void;
  uint8_t width = 1;
  std::array<Id, 5> operands = {kNone, kNone, kNone, kNone, kNone};
  uint64_t immediate = 0;

  bool operator==(const Instruction&) const = default;
};

// An array in device memory. Indices are u32 and count elements; a wide access starts at a multiple
// of its width.
struct Buffer {
  Type type;
  // Less than the size of `type` for 8- and 16-bit elements, which are zero-extended to u32.
  int element_bytes;
  bool written = false;
};

struct SharedArray {
  Type type;
  uint32_t count;
};

struct Kernel {
  std::string name;
  uint32_t workgroup_size = 1;  // workgroups have one axis; the grid of them has three
  std::vector<Buffer> buffers;
  std::vector<Type> parameters;
  std::vector<SharedArray> shared;
  std::vector<Type> variables;
  std::vector<Instruction> code;
};

// Bytes that are equal exactly when two kernels differ in no more than their names.
std::string content_key(const Kernel& kernel);

}  // namespace vkc::ir
