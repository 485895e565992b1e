// Makes real tensors and numbers inputs of the graph, and decides which sizes are symbolic.

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

constexpr int kMaxDepth = 8;

class InputHistory : public SizeHistory {
 public:
  InputHistory(const RecordOptions& options, const Value& tensor)
      : options_(options), tensor_(tensor) {}

  bool varies(int axis, bool is_stride, int64_t value) override {
    const bool changed =
        options_.history.varies(mix(tensor_.source, (2 * axis) + (is_stride ? 1 : 0)), value);
    if (!options_.dynamic) return changed;
    // Even when asked for, a parameter's sizes are symbolic only once they have changed.
    return *options_.dynamic && (changed || tensor_.type == options_.library.tensor_type());
  }

 private:
  const RecordOptions& options_;
  const Value& tensor_;
};

Sym to_sym(Recorder& r, Value* value, int depth);

// Redoes integer arithmetic on symbols, so that `n + 1` is known to be one more than `n`.
std::optional<Sym> derive(Recorder& r, Value* value, int depth) {
  if (value->maker == nullptr || depth == kMaxDepth || value->parts.size() != 2)
    return std::nullopt;
  for (Value* part : value->parts) {
    if (part->type != &PyLong_Type || !nb::isinstance<int32_t>(part->object)) return std::nullopt;
  }
  PyObject* callee = value->maker->ptr();
  const auto a = [&] { return to_sym(r, value->parts[0], depth + 1); };
  const auto b = [&] { return to_sym(r, value->parts[1], depth + 1); };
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
  if (!options.dynamic.value_or(options.history.varies(value->source, hint))) {
    return r.pin_index(value);
  }
  value->sym = r.segment().symbols.new_integer(hint);
  r.check(Step::BindInt, value, r.add_sym(*value->sym));
  return *value->sym;
}

}  // namespace

TensorId tensor_id(Recorder& r, Value* value) {
  value = r.canonical(value);
  if (value->tensor) return *value->tensor;
  InputHistory history(r.options(), *value);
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
  return *value->tensor;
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
