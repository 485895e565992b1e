#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/trace/python.h"
#include "core/trace/tensor_library.h"

namespace vkc {

// A register, or constant number ~reg when negative. The first registers are the frames' slots.
using Reg = int32_t;
constexpr Reg kNoReg = INT32_MIN;

enum class Step : uint8_t {
  // Reads. They change nothing, and give `absent` for what is not there.
  DictGet,       // a[b], ignoring overrides
  TypeLookup,    // b in the MRO of a
  InstanceDict,  // a.__dict__
  Field,         // the native descriptor b, read on a
  Item,          // a[b], ignoring overrides
  Length,        // len(a), ignoring overrides
  TypeOf,        // type(a)
  IsSubtype,     // whether a derives from b
  Finalizes,     // whether a's type has a finalizer
  Truth,         // bool(a), for a built-in type
  Evaluate,      // the value of syms[b]
  Tuple,         // of operands
  Call,          // operands[0](*operands[1:]), with keywords a
  // Checks.
  Is,
  IsNot,
  TypeIs,
  Equal,     // the same type and value, down to the sign of zero
  Tensor,    // a fits graph input b
  BindInt,   // a is the value of syms[b]
  BindReal,  // a is the value of real input b
  Distinct,  // none of the first b operands appears twice among them all
};

struct TapeOp {
  Step step;
  Reg out = kNoReg;
  Reg a = kNoReg;
  Reg b = kNoReg;
  uint32_t first_operand = 0;
  uint32_t operand_count = 0;
};

// Does one of the reads from DictGet to Truth. Returns a new reference, or null with an error set.
PyObject* read(Step step, PyObject* a, PyObject* b);
bool strictly_equal(PyObject* a, PyObject* b);

// A straight-line program over Python objects: the guards of a segment, which read the state that
// it starts from and change nothing, and then its effects, which run after the graph.
struct Tape {
  std::vector<TapeOp> guards;
  // Prints, logs and warnings, which come before the effects.
  std::vector<TapeOp> output;
  std::vector<TapeOp> effects;
  std::vector<Reg> operands;
  std::vector<nb::object> constants;
  std::vector<Sym> syms;
  Reg register_count = 0;

  std::span<const Reg> operands_of(const TapeOp& op) const {
    return std::span(operands).subspan(op.first_operand, op.operand_count);
  }
  // Drops the reads that nothing uses. `live` has the registers that are used outside the tape.
  void drop_unused_reads(std::span<const Reg> live);
};

// One run of a tape. It adds its registers to the frames' slots, and takes them off again.
class TapeRun {
 public:
  TapeRun(const Tape& tape, std::vector<nb::object>& slots, const Symbols& symbols,
          const TensorGraph* graph);
  ~TapeRun() { registers_.resize(slot_count_); }
  TapeRun(const TapeRun&) = delete;
  TapeRun& operator=(const TapeRun&) = delete;

  // The first op that failed, with any Python error still set, or null.
  const TapeOp* run(const std::vector<TapeOp>& ops);

  PyObject* operator[](Reg reg) const {
    return reg >= 0 ? registers_[reg].ptr() : tape_.constants[~reg].ptr();
  }
  void set(Reg reg, nb::object value) { registers_[reg] = std::move(value); }
  // Good until the next use of this run.
  std::span<PyObject*> gather(std::span<const Reg> regs);
  size_t slot_count() const { return slot_count_; }
  Bindings& bindings() { return bindings_; }

  // Leaves these as the frames' slots.
  void replace_slots(std::span<const Reg> slots);

 private:
  bool check(const TapeOp& op);
  PyObject* compute(const TapeOp& op);

  const Tape& tape_;
  std::vector<nb::object>& registers_;
  size_t slot_count_;
  Bindings bindings_;
  const TensorGraph* graph_;
  std::vector<PyObject*> gathered_;
};

}  // namespace vkc
