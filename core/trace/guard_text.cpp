// Words for a guard that failed, made on demand from the tape.

#include <format>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "core/trace/segment.h"

namespace vkc {
namespace {

class GuardText {
 public:
  GuardText(const Segment& segment, const RealStack& stack, TapeRun& run)
      : segment_(segment),
        tape_(segment.tape),
        stack_(stack),
        run_(run),
        made_by_(tape_.register_count) {
    for (const TapeOp& op : tape_.guards) {
      if (op.out != kNoReg) made_by_[op.out] = &op;
    }
  }

  std::string failure(const TapeOp& op) {
    switch (op.step) {
      case Step::Is:
        if (op.b >= 0) return std::format("{} is no longer {}", name(op.a), name(op.b));
        [[fallthrough]];
      case Step::Equal:
        return std::format("{} was {}, now {}", name(op.a), value(op.b), value(op.a));
      case Step::IsNot:
        if (run_[op.b] == absent()) return name(op.a) + " existed, and now does not";
        return std::format("{} was something else, now {}", name(op.a), name(op.b));
      case Step::TypeIs:
        return std::format("type({}) was {}, now {}", name(op.a), value(op.b),
                           describe(as_object(Py_TYPE(run_[op.a]))));
      case Step::Tensor: {
        std::string why;
        segment_.graph->accepts(op.b, run_[op.a], run_.bindings(), &why);
        return std::format("{}: {}", name(op.a), why);
      }
      case Step::BindInt: return std::format("{} is now {}", name(op.a), value(op.a));
      case Step::Distinct: return "objects that were distinct are now one object";
      default: return std::format("{} now raises an exception", expression(op, 0));
    }
  }

  // The register that a check looks at, if that is the result of a computation.
  std::vector<Reg> computed_from(const TapeOp& check) const {
    const TapeOp* op = check.step >= Step::Is && check.a >= 0 ? made_by_[check.a] : nullptr;
    if (op == nullptr || (op->step != Step::Truth && op->step < Step::Tuple)) return {};
    return {check.a};
  }

  // Says how the values behind these registers differ from the traced ones, then adds `failure`.
  std::string with_changes(std::vector<Reg> pending, const std::string& failure) const {
    const std::unordered_map<Reg, nb::object> traced(segment_.traced_values.begin(),
                                                     segment_.traced_values.end());
    std::unordered_set<Reg> seen;
    std::string text;
    for (int shown = 0; !pending.empty() && shown < kMaxChanges;) {
      const Reg reg = pending.back();
      pending.pop_back();
      if (reg < 0 || !seen.insert(reg).second) continue;
      const TapeOp* op = made_by_[reg];
      const auto old = traced.find(reg);
      if (op != nullptr && op->step >= Step::Tuple) {
        std::ranges::copy(tape_.operands_of(*op) | std::views::reverse,
                          std::back_inserter(pending));
      } else if (op != nullptr && op->step == Step::Truth) {
        pending.push_back(op->a);
      } else if (op != nullptr && op->step == Step::Evaluate) {
        std::ranges::copy(segment_.inputs | std::views::reverse, std::back_inserter(pending));
      } else if (old != traced.end() && run_[reg] != nullptr) {
        const bool is_input = PyTuple_Check(old->second.ptr());
        const nb::object now = is_input
                                   ? nb::handle(known<"sources.shape_of">())(nb::handle(run_[reg]))
                                   : nb::borrow(run_[reg]);
        if (now.type().is(old->second.type()) && now.equal(old->second)) continue;
        text += std::format("{}{} was {}, now {}; ", name(reg), is_input ? ".shape" : "",
                            describe(old->second.ptr()), describe(now.ptr()));
        ++shown;
      }
    }
    return text + failure;
  }

  std::string condition(const TapeOp& op) const {
    switch (op.step) {
      case Step::Is: return std::format("{} is {}", name(op.a), name(op.b));
      case Step::IsNot:
        if (run_[op.b] == absent()) return name(op.a) + " exists";
        return std::format("{} is not {}", name(op.a), name(op.b));
      case Step::TypeIs: return std::format("type({}) is {}", name(op.a), name(op.b));
      case Step::Equal: return std::format("{} == {}", name(op.a), name(op.b));
      case Step::Tensor: return std::format("{} fits graph input {}", name(op.a), op.b);
      case Step::BindInt: return std::format("{} = {}", to_string(tape_.syms[op.b]), name(op.a));
      case Step::BindReal: return std::format("float input {} = {}", op.b, name(op.a));
      default: return "the objects that change are distinct from the others";
    }
  }

 private:
  static constexpr int kMaxDepth = 12;
  static constexpr int kMaxChanges = 3;

  std::string value(Reg reg) const { return describe(run_[reg]); }

  std::string name(Reg reg, int depth = 0) const {
    if (reg < 0) return value(reg);
    if (made_by_[reg] == nullptr) return slot_name(reg);
    if (std::string argument = argument_name(*made_by_[reg]); !argument.empty()) return argument;
    return depth < kMaxDepth ? expression(*made_by_[reg], depth + 1) : "...";
  }

  std::string slot_name(Reg reg) const {
    auto frame = stack_.frames.rbegin();
    while (frame->base > static_cast<uint32_t>(reg)) ++frame;
    const size_t slot = reg - frame->base;
    if (slot == kGlobals || slot == kBuiltins) return "";
    if (slot == kHandled) return "the exception being handled";
    if (slot >= frame->code->stack_base()) {
      const bool is_top = static_cast<size_t>(reg) + 1 == run_.slot_count();
      return is_top ? "the last result" : "an intermediate value";
    }
    return utf8(frame->code->variables[slot - kFirstLocal]);
  }

  bool is_namespace(Reg reg) const {
    return reg >= 0 && made_by_[reg] != nullptr && made_by_[reg]->step == Step::InstanceDict;
  }

  // The outermost frame holds the target and its arguments. Name those as the target does.
  std::string argument_name(const TapeOp& op) const {
    constexpr Reg kTarget = kFirstLocal;
    if (op.step == Step::DictGet && op.a == kTarget + 2 && op.b < 0) return utf8(run_[op.b]);
    if (op.step == Step::Item && op.b < 0 && (op.a == kTarget + 1 || is_closure(op.a))) {
      const bool is_argument = op.a == kTarget + 1;
      const nb::handle owner = run_[is_argument ? kTarget : made_by_[op.a]->a];
      return utf8(
          nb::handle(known<"sources.variable_name">())(owner, nb::handle(run_[op.b]), is_argument));
    }
    return "";
  }

  bool is_iterator_state(Reg reg) const {
    return reg >= 0 && made_by_[reg] != nullptr && made_by_[reg]->step == Step::Call &&
           run_[tape_.operands_of(*made_by_[reg])[0]] == known<"iterators.inspect">();
  }

  bool is_closure(Reg reg) const {
    return reg >= 0 && made_by_[reg] != nullptr && made_by_[reg]->step == Step::Field &&
           PyDescr_NAME(run_[made_by_[reg]->b]) == interned<"__closure__">();
  }

  std::string expression(const TapeOp& op, int depth) const {
    if (op.step == Step::Evaluate) return to_string(tape_.syms[op.b]);
    if (op.step >= Step::Tuple) return call(op, depth);
    if (op.step == Step::Item && is_iterator_state(op.a)) return "the iterator's state";
    if (op.step == Step::Item && op.a >= 0 && made_by_[op.a] != nullptr &&
        is_iterator_state(made_by_[op.a]->a)) {
      return "the iterator's next item";
    }
    const std::string a = name(op.a, depth);
    switch (op.step) {
      case Step::DictGet:
        if (op.b < 0 && PyUnicode_Check(run_[op.b]) && (a.empty() || is_namespace(op.a))) {
          return a + (a.empty() ? "" : ".") + utf8(run_[op.b]);
        }
        [[fallthrough]];
      case Step::Item: return std::format("{}[{}]", a, name(op.b, depth));
      case Step::TypeLookup: return a + "." + utf8(run_[op.b]);
      case Step::InstanceDict: return a;
      case Step::Field: {
        const std::string field = utf8(PyDescr_NAME(run_[op.b]));
        if (field == "__globals__" || field == "__builtins__") return "";
        return field == "cell_contents" ? a : a + "." + field;
      }
      case Step::Length: return std::format("len({})", a);
      case Step::Finalizes: return std::format("hasattr({}, '__del__')", a);
      case Step::TypeOf: return std::format("type({})", a);
      case Step::IsSubtype: return std::format("issubclass({}, {})", a, name(op.b, depth));
      default: return a.starts_with('(') ? a : std::format("bool({})", a);
    }
  }

  std::string call(const TapeOp& op, int depth) const {
    std::span<const Reg> operands = tape_.operands_of(op);
    std::string text = "(";
    if (op.step == Step::Call) {
      const std::string sign =
          utf8(nb::handle(known<"sources.operator_sign">())(nb::handle(run_[operands[0]])));
      if (!sign.empty() && operands.size() == 3) {
        return std::format("({} {} {})", name(operands[1], depth + 1), sign,
                           name(operands[2], depth + 1));
      }
      text = callable_name(run_[operands[0]]) + text;
      operands = operands.subspan(1);
    }
    constexpr size_t kMaxShown = 4;
    for (size_t i = 0; i < std::min(operands.size(), kMaxShown); ++i) {
      text += (i > 0 ? ", " : "") + name(operands[i], depth + 2);
    }
    return text + (operands.size() > kMaxShown ? ", ...)" : ")");
  }

  const Segment& segment_;
  const Tape& tape_;
  const RealStack& stack_;
  TapeRun& run_;
  std::vector<const TapeOp*> made_by_;
};

// Whether a check failed only because the break before it chose the other side of a branch, or
// found the end of a loop. That leads to new code, not to the same code again.
bool is_other_branch(const TapeOp& check, const TapeRun& run, Reg top) {
  if (check.a != top || check.step < Step::Is || check.step > Step::Equal) return false;
  return run[top] == absent() || run[check.b] == absent() ||
         (PyBool_Check(run[top]) && PyBool_Check(run[check.b]));
}

}  // namespace

std::string list_guards(const Segment& segment, const RealStack& stack) {
  std::vector<nb::object> slots = stack.slots;
  TapeRun run(segment.tape, slots, segment.symbols, segment.graph.get());
  run.run(segment.tape.guards);
  PyErr_Clear();
  const GuardText text(segment, stack, run);
  std::string lines;
  for (const TapeOp& op : segment.tape.guards) {
    if (op.step >= Step::Is) lines += "  " + text.condition(op) + "\n";
  }
  for (const std::string& guard : segment.symbols.guards()) lines += "  " + guard + "\n";
  return lines;
}

void note_traced_values(Segment& segment, RealStack& stack) {
  constexpr Py_ssize_t kMaxText = 200;
  TapeRun run(segment.tape, stack.slots, segment.symbols, segment.graph.get());
  const bool holds = run.run(segment.tape.guards) == nullptr;
  PyErr_Clear();
  if (!holds) return;
  const auto note = [&](Reg reg) {
    PyObject* value = reg >= 0 ? run[reg] : nullptr;
    if (value != nullptr &&
        (PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value) ||
         (PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) <= kMaxText))) {
      segment.traced_values.emplace_back(reg, nb::borrow(value));
    }
  };
  for (const TapeOp& op : segment.tape.guards) {
    if (op.step == Step::Call || op.step == Step::Tuple)
      std::ranges::for_each(segment.tape.operands_of(op), note);
    if (op.step == Step::Truth || op.step == Step::BindInt || op.step == Step::BindReal) note(op.a);
  }
  if (segment.tape.syms.empty() && segment.symbols.guards().empty()) return;
  for (const Reg input : segment.inputs) {
    segment.traced_values.emplace_back(
        input, nb::handle(known<"sources.shape_of">())(nb::handle(run[input])));
  }
}

std::string explain_failed_guard(const Segment& segment, RealStack& stack) {
  std::string why;
  if (segment.graph != nullptr && !segment.graph->accepts_environment(&why)) return why;
  const Reg top = static_cast<Reg>(stack.slots.size()) - 1;
  TapeRun run(segment.tape, stack.slots, segment.symbols, segment.graph.get());
  const TapeOp* failed = run.run(segment.tape.guards);
  PyErr_Clear();
  if (failed != nullptr && is_other_branch(*failed, run, top)) return "";
  GuardText text(segment, stack, run);
  if (failed != nullptr)
    return text.with_changes(text.computed_from(*failed), text.failure(*failed));
  std::vector<Reg> bound = segment.inputs;
  for (const TapeOp& op : segment.tape.guards) {
    if (op.step == Step::BindInt || op.step == Step::BindReal) bound.push_back(op.a);
  }
  return text.with_changes(bound, run.bindings().failed_guard());
}

}  // namespace vkc
