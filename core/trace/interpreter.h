#pragma once

#include <utility>

#include "core/trace/stack.h"

namespace vkc {

enum class Status : uint8_t { Running, Returned, Raised };

// How a mode's `call` ended. Entered means that it has a frame ready for `push_entered`.
enum class CallResult : uint8_t { Returned, Entered, Raised };

// Frames, jumps and unwinding, for both modes. A mode gives meaning to slots:
//
//   Slot constant(PyObject*)
//   bool is(Slot, PyObject*)
//   bool test(Slot, PyObject*), which is `is` for a jump
//   CallResult call(Slot callee, span<Slot> arguments, PyObject* keywords, Slot& result)
//   void push_entered()
//   Slot tuple(span<Slot>);  Slot item(Slot tuple, int index)
//   void set_context(Slot exception, bool own_frame_only)
//   void add_traceback(Slot exception, Frame)
//
// If `call` or `test` throws, the stack is as it was before the instruction.
template <class Mode>
class Interpreter {
 public:
  using Slot = typename Mode::Slot;

  Interpreter(Mode& mode, Stack<Slot>& stack)
      : mode_(mode), frames_(stack.frames), slots_(stack.slots) {}

  // The value returned or the exception raised, once no frame is left.
  Slot& outcome() { return outcome_; }

  Status step() {
    Frame& frame = frames_.back();
    const Instruction& instruction = frame.instruction();
    const int32_t arg = instruction.arg;
    switch (instruction.op) {
      case Op::Const: slots_.push_back(mode_.constant(instruction.operand)); break;
      case Op::Load: slots_.push_back(Slot(slots_[frame.base + arg])); break;
      case Op::Store: slots_[frame.base + arg] = pop(); break;
      case Op::Pop: pop(); break;
      case Op::Copy: slots_.push_back(Slot(slots_.end()[-arg])); break;
      case Op::Swap: std::swap(slots_.back(), slots_.end()[-arg]); break;
      case Op::Apply: return call(mode_.constant(instruction.operand), arg, nullptr, arg);
      case Op::Call: {
        // One of the callee's two slots may be empty, and CPython versions differ on which.
        const Slot first = slots_.end()[-arg - 2];
        const Slot second = slots_.end()[-arg - 1];
        if (mode_.is(second, absent())) return call(first, arg, instruction.operand, arg + 2);
        if (mode_.is(first, absent())) return call(second, arg, instruction.operand, arg + 2);
        return call(first, arg + 1, instruction.operand, arg + 2);
      }
      case Op::Spread: {
        const Slot tuple = pop();
        for (int i = arg; i-- > 0;) slots_.push_back(mode_.item(tuple, i));
        break;
      }
      case Op::Jump: frame.pc = arg; return Status::Running;
      case Op::JumpIfIs:
      case Op::JumpUnlessIs: {
        const bool is_operand = mode_.test(slots_.back(), instruction.operand);
        slots_.pop_back();
        if (is_operand != (instruction.op == Op::JumpIfIs)) break;
        frame.pc = arg;
        return Status::Running;
      }
      case Op::Suspend: suspend(frame, arg); break;
      case Op::Return: return leave(pop());
      case Op::Raise:
      case Op::Throw:
        mode_.set_context(slots_.back(), instruction.op == Op::Throw);
        return unwind(pop(), true);
      case Op::Reraise: return unwind(pop(), false);
    }
    ++frame.pc;
    return Status::Running;
  }

  // Carries an exception to the nearest handler. `fresh` says that the top frame is not yet in its
  // traceback.
  Status unwind(Slot exception, bool fresh) {
    for (; !frames_.empty(); fresh = true) {
      Frame& frame = frames_.back();
      if (fresh && frame.code->origin != Origin::Engine) mode_.add_traceback(exception, frame);
      if (const int32_t index = frame.instruction().handler; index >= 0) {
        const Handler& handler = frame.code->handlers[index];
        slots_.resize(frame.base + frame.code->stack_base() + handler.depth,
                      mode_.constant(Py_None));
        if (handler.wants_offset) slots_.push_back(mode_.constant(Py_None));
        slots_.push_back(std::move(exception));
        frame.pc = handler.target;
        return Status::Running;
      }
      drop_frame();
    }
    outcome_ = std::move(exception);
    return Status::Raised;
  }

 private:
  Slot pop() {
    Slot top = std::move(slots_.back());
    slots_.pop_back();
    return top;
  }

  void drop_frame() {
    slots_.resize(frames_.back().base);
    frames_.pop_back();
  }

  Status call(const Slot& callee, int count, PyObject* keywords, int consumed) {
    Slot result{};
    const CallResult how = mode_.call(callee, std::span(slots_).last(count), keywords, result);
    slots_.resize(slots_.size() - consumed);
    switch (how) {
      case CallResult::Raised: return unwind(std::move(result), true);
      case CallResult::Entered: mode_.push_entered(); return Status::Running;
      default: return deliver(std::move(result));
    }
  }

  Status deliver(Slot result) {
    slots_.push_back(std::move(result));
    ++frames_.back().pc;
    return Status::Running;
  }

  Status leave(Slot result) {
    drop_frame();
    if (!frames_.empty()) return deliver(std::move(result));
    outcome_ = std::move(result);
    return Status::Returned;
  }

  // The state is (code, pc, *slots), an ordinary tuple that needs no guards or rebuilding of its
  // own.
  void suspend(const Frame& frame, int32_t resume_at) {
    const Slot value = pop();
    std::vector<Slot> state{mode_.constant(frame.code->object.ptr()),
                            mode_.constant(nb::int_(resume_at).ptr())};
    state.insert(state.end(), slots_.begin() + frame.base, slots_.end());
    std::vector<Slot> pair{mode_.tuple(state), value};
    slots_.push_back(mode_.tuple(pair));
  }

  Mode& mode_;
  std::vector<Frame>& frames_;
  std::vector<Slot>& slots_;
  Slot outcome_{};
};

}  // namespace vkc
