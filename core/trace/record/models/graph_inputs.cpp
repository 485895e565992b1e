// Makes real tensors and numbers inputs of the graph, and decides which sizes are symbolic.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

constexpr int kMaxDepth = 8;

enum class Mark : uint8_t { None, Static, MayVary, MustVary };

struct AxisMark {
  Mark mark;
  int64_t least, most;
};

// Empty for a tensor with no marks.
std::vector<AxisMark> marks_of(PyObject* tensor) {
  std::vector<AxisMark> marks;
  for (nb::handle row : nb::handle(known<"size_marks.marks_of">())(nb::handle(tensor))) {
    const auto number = [&](int i, int64_t usual) {
      return row[i].is_none() ? usual : PyNumber_AsSsize_t(nb::object(row[i]).ptr(), nullptr);
    };
    marks.push_back({static_cast<Mark>(number(0, 0)), number(1, 0), number(2, INT64_MAX)});
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return marks;
}

class InputHistory : public SizeHistory {
 public:
  InputHistory(const RecordOptions& options, const Value& tensor, std::span<const AxisMark> marks)
      : options_(options), tensor_(tensor), marks_(marks) {}

  bool varies(int axis, bool is_stride, int64_t value) override {
    const uint64_t source = mix(tensor_.source, (2 * axis) + (is_stride ? 1 : 0));
    const bool changed = options_.history.varies(source, value);
    if (!is_stride && !marks_.empty() && marks_[axis].mark != Mark::None) {
      return marks_[axis].mark != Mark::Static;
    }
    if (options_.dynamic == false) return false;
    // Even when asked for, a parameter's sizes are symbolic only once they have changed.
    if (changed ||
        nb::isinstance(tensor_.object, nb::handle(known<"size_marks.torch.nn.Parameter">())))
      return changed;
    return options_.dynamic.has_value() || (!is_stride && is_foreseen(axis, value));
  }

 private:
  bool is_foreseen(int axis, int64_t size) const {
    const History::Foresight& foresight = options_.history.foresight;
    return std::ranges::count(foresight.marked, size) > 0 ||
           (axis == 0 && std::ranges::count(foresight.counted, tensor_.ptr()) > 0);
  }

  const RecordOptions& options_;
  const Value& tensor_;
  std::span<const AxisMark> marks_;
};

// Guards each marked size to its bounds, and notes it in the segment.
void apply_marks(Recorder& r, Value* tensor, std::span<const AxisMark> marks) {
  if (marks.empty()) return;
  const Shape sizes = r.graph().shape_of(*tensor->tensor).sizes;
  for (size_t axis = 0; axis < marks.size(); ++axis) {
    const auto [mark, least, most] = marks[axis];
    if (mark < Mark::MayVary) continue;
    const Sym size = sizes[axis];
    const std::string name = std::format("dimension {} of {}", axis, describe(tensor->ptr()));
    if (size < least) {
      throw ViolatesMark{std::format("{} is marked to be at least {}", name, least)};
    }
    if (most != INT64_MAX && size > most) {
      throw ViolatesMark{std::format("{} is marked to be at most {}", name, most)};
    }
    if (size.is_constant()) continue;
    r.segment().marked_sizes.push_back({size, mark == Mark::MustVary && least < most ? name : ""});
  }
}

// Whether the next instruction branches on a comparison that has found `size` equal to a constant.
bool branches_on_equality(Recorder& r, Sym size) {
  if (r.stack().frames.back().instruction().operand != known<"operator.truth">()) return false;
  const Value* test = r.stack().slots.back();
  if (test->type != &PyBool_Type && (!test->is_real() || !PyBool_Check(test->ptr()))) return false;
  if (test->maker == nullptr || test->parts.size() != 2 ||
      test->maker->ptr() !=
          (test->ptr() == Py_True ? known<"operator.eq">() : known<"operator.ne">())) {
    return false;
  }
  const auto fixes = [&](const Value* a, const Value* b) {
    return a->sym && same(resolve(*a->sym), resolve(size)) && b->frozen;
  };
  return fixes(test->parts[0], test->parts[1]) || fixes(test->parts[1], test->parts[0]);
}

Sym to_sym(Recorder& r, Value* value, int depth);

// Redoes integer arithmetic on symbols, so that `n + 1` is known to be one more than `n`.
std::optional<Sym> derive(Recorder& r, Value* value, int depth) {
  if (value->maker == nullptr || depth == kMaxDepth) return std::nullopt;
  for (Value* part : value->parts) {
    if (part->type != &PyLong_Type || !nb::isinstance<int32_t>(part->object)) return std::nullopt;
  }
  PyObject* callee = value->maker->ptr();
  const auto a = [&] { return to_sym(r, value->parts[0], depth + 1); };
  const auto b = [&] { return to_sym(r, value->parts[1], depth + 1); };
  if (callee == known<"operator.neg">()) return -a();
  if (value->parts.size() != 2) return std::nullopt;
  if (callee == known<"operator.add">() || callee == known<"operator.iadd">()) return a() + b();
  if (callee == known<"operator.sub">() || callee == known<"operator.isub">()) return a() - b();
  if (callee == known<"operator.mul">() || callee == known<"operator.imul">()) return a() * b();
  if (callee == known<"min">()) return min(a(), b());
  if (callee == known<"max">()) return max(a(), b());
  if (callee == known<"operator.floordiv">()) return floor_div(a(), b());
  if (callee == known<"operator.mod">()) return floor_mod(a(), b());
  return std::nullopt;
}

Sym to_sym(Recorder& r, Value* value, int depth) {
  const auto hint = nb::cast<int64_t>(value->object);
  if (value->pinned) return hint;
  if (!value->sym) value->sym = derive(r, value, depth);
  if (value->sym) return *value->sym;
  const RecordOptions& options = r.options();
  if (!value->rests_on_symbol &&
      !options.dynamic.value_or(options.history.varies(value->source, hint))) {
    r.pin(value);
    return hint;
  }
  value->sym = r.segment().symbols.new_integer(hint);
  r.check(Step::BindInt, value, r.add_sym(*value->sym));
  return *value->sym;
}

}  // namespace

TensorId tensor_id(Recorder& r, Value* value) {
  value = r.canonical(value);
  if (value->tensor) return *value->tensor;
  const std::vector<AxisMark> marks = marks_of(value->ptr());
  InputHistory history(r.options(), *value, marks);
  try {
    value->tensor = r.graph().add_input(value->ptr(), history);
  } catch (const Break& refusal) {
    // Otherwise the break would also be taken for the ordinary tensors that come later.
    if (refusal.kind == BreakKind::UnusualTensor) {
      r.pin(r.compute(known<"pytorch.peculiarities">(), {value}));
    }
    throw;
  }
  r.tensors[*value->tensor] = value;
  std::vector<Reg>& inputs = r.segment().inputs;
  r.check(Step::Tensor, value, static_cast<Reg>(inputs.size()));
  inputs.push_back(r.reg(value));
  apply_marks(r, value, marks);
  return *value->tensor;
}

void require_marked_sizes_vary(Recorder& r) {
  for (const auto& [size, name] : r.segment().marked_sizes) {
    if (name.empty()) continue;
    // An op that only wants a size's value is a limit of the compiler, and no fault of the program.
    const bool is_fixed = resolve(size).is_constant() && !r.segment().symbols.has_specialized();
    if (!is_fixed && !branches_on_equality(r, size)) continue;
    const Place place = current_place(r);
    throw ViolatesMark{
        std::format("{} is marked as dynamic, but the code at {}:{} holds it to be {}. Use "
                    "maybe_mark_dynamic if that is intended.",
                    name, utf8(place.file), place.line, size.hint())};
  }
}

Sym to_sym(Recorder& r, Value* value) { return to_sym(r, value, 0); }

Real to_real(Recorder& r, Value* value) {
  const double hint = PyFloat_AS_DOUBLE(value->ptr());
  if (value->pinned) return {hint};
  if (!value->real_input) {
    value->real_input = r.segment().symbols.new_real(hint);
    r.check(Step::BindReal, value, value->real_input->input);
  }
  return *value->real_input;
}

}  // namespace vkc
