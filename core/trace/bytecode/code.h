#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/report/break_kind.h"
#include "core/trace/python.h"

namespace vkc {

// The version-neutral instruction set. It only moves values and control: every operation on values
// is a call of some Python callable, so that recording and concrete execution differ in one place.
enum class Op : uint8_t {
  Const,         // -- operand
  Load,          // -- slot[arg]
  Store,         // value --
  Pop,           // value --
  Copy,          // pushes the arg-th value from the top
  Swap,          // swaps the top with the arg-th value from the top
  Apply,         // arg values -- operand(*values)
  Call,          // two slots for the callee and self, arg values -- result; operand names keywords
  Spread,        // a tuple of arg items -- the items, last first
  Jump,          // to arg
  JumpIfIs,      // value --; to arg if it is operand
  JumpUnlessIs,  // value --
  Suspend,       // value -- (state, value), where state is this frame as a tuple, resuming at arg
  Return,        // value --
  Raise,         // exception --; its context is the exception being handled
  Throw,         // as Raise, but only this frame's handled exception counts
  Reraise,       // as Raise, with no new context or traceback entry
};

struct Instruction {
  Op op;
  int32_t arg = 0;
  PyObject* operand = nullptr;
  // The CPython instruction that this is a part of.
  int32_t offset = 0;
  int32_t line = 0;
  int32_t handler = -1;
};

struct Handler {
  int32_t target;
  int32_t depth;
  bool wants_offset;
};

// A frame's slots: these three, then its variables, then its value stack.
enum FrameSlot : uint8_t { kGlobals, kBuiltins, kHandled, kFirstLocal };

enum class Origin : uint8_t {
  User,
  Library,  // PyTorch and the standard library: traced, but reports point past it
  Engine,   // a stand-in, which no traceback or report shows
};

// A decoded code object.
struct Code {
  nb::object object;
  nb::object file;
  Origin origin = Origin::User;
  // Set when calls of this function are not traced.
  std::optional<BreakKind> refusal;
  // Traced in its place, with the function as an extra first argument.
  nb::object replacement;
  // Whether its calls matter to the torch.compile view.
  bool is_watched = false;

  std::vector<Instruction> instructions;
  std::vector<Handler> handlers;
  std::vector<nb::object> operands;
  std::vector<nb::object> variables;
  std::vector<bool> is_cell;
  int free_count = 0;
  // By line: the code objects that show this function's frames to CPython.
  mutable std::map<int, nb::object> stubs;

  PyCodeObject* raw() const { return reinterpret_cast<PyCodeObject*>(object.ptr()); }
  size_t stack_base() const { return kFirstLocal + variables.size(); }
};

// Decodes on first use, and keeps the result.
const Code& code_of(PyObject* code_object);
// Frees the code that nothing else refers to. No compiled call may be running.
void forget_dead_code();

}  // namespace vkc
