#pragma once

#include "core/trace/interpreter.h"

namespace vkc {

// The mode in which every operation is done by CPython, on real objects.
class Concrete {
 public:
  using Slot = nb::object;

  explicit Concrete(RealStack& stack) : stack_(stack) {}

  static Slot constant(PyObject* object) { return nb::borrow(object); }
  static bool is(const Slot& slot, PyObject* object) { return slot.ptr() == object; }
  static bool test(const Slot& condition, PyObject* object) { return is(condition, object); }
  CallResult call(const Slot& callee, std::span<Slot> arguments, PyObject* keywords, Slot& result);
  static void push_entered() {}
  static Slot tuple(std::span<Slot> items);
  static Slot item(const Slot& tuple, int index);
  void set_context(const Slot& exception, bool own_frame_only);
  void add_traceback(const Slot& exception, const Frame& frame);

  // The exception that the innermost `except` block among the frames is handling, or null.
  PyObject* handled() const;
  // How many operations have raised.
  int raise_count() const { return raise_count_; }

 private:
  RealStack& stack_;
  int raise_count_ = 0;
};

// A traceback entry that looks as if CPython had run `code` up to `offset`.
nb::object make_traceback(nb::handle next, nb::handle code, nb::handle globals, int offset,
                          int line);

// One step of a run that may be long, with a look for signals such as Ctrl-C.
Status step_interruptibly(Interpreter<Concrete>& interpreter);

// Returns an interpreter's result to CPython, or raises its exception there.
nb::object conclude(Status status, nb::object outcome);

}  // namespace vkc
