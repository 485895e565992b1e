#pragma once

#include <vector>

#include "core/trace/bytecode/code.h"

namespace vkc {

// Turns CPython's bytecode into the neutral instruction set.
class Decoder {
 public:
  explicit Decoder(Code& code);
  // False if the code has an instruction that only CPython can run.
  bool decode();

 private:
  struct Raw {
    int opcode, arg;
    // In bytes: with its EXTENDED_ARGs, without them, and past its caches.
    int start, offset, end;
  };

  // Each supported CPython version defines these two, in a file of its own.
  static const bool kEmptySlotFirst;  // a call's unused slot lies beneath the callee
  bool translate_versioned(const Raw& raw);
  // What it has in common with only some of the others.
  bool translate_until_313(const Raw& raw);
  bool translate_since_313(const Raw& raw);
  bool translate_variable(const Raw& raw);
  bool translate_operation(const Raw& raw);
  bool translate_control(const Raw& raw);

  void read_bytecode();
  void attach_handlers();

  void emit(Op op, int arg = 0, PyObject* operand = nullptr);
  void constant(PyObject* value) { emit(Op::Const, 0, value); }
  void apply(PyObject* callee, int count) { emit(Op::Apply, count, callee); }
  void apply_for_effect(PyObject* callee, int count);
  void jump(Op op, int offset, PyObject* operand = nullptr);
  // A jump to the next `land`, within one CPython instruction.
  size_t skip(Op op, PyObject* operand = nullptr);
  void land(size_t skip);
  void integer(int value);

  void load_local(int index) { emit(Op::Load, kFirstLocal + index); }
  void store_local(int index) { emit(Op::Store, kFirstLocal + index); }
  void load_global(int name);
  void load_attribute(int name, bool for_call);
  void store_subscript();
  void compare(int which);
  void convert(int conversion);
  void call(int count, PyObject* keywords);
  void make_function(bool has_closure);
  void set_function_attribute(int flag);
  void exit_with_exception(int depth);
  void suspend(const Raw& raw);
  void receive(const Raw* send, int again);
  void leave();

  PyObject* constant_at(int index) const { return PyTuple_GET_ITEM(constants_.ptr(), index); }
  PyObject* name_at(int index) const { return PyTuple_GET_ITEM(names_.ptr(), index); }
  static int forward(const Raw& raw) { return raw.end + (2 * raw.arg); }

  Code& code_;
  nb::object constants_, names_;
  std::vector<Raw> raw_;
  size_t current_ = 0;
  int line_ = 0;
  // The neutral instruction at which each two-byte unit begins.
  std::vector<int> index_at_;
  std::vector<size_t> unresolved_jumps_;
};

}  // namespace vkc
