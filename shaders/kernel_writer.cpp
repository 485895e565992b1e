#include "shaders/kernel_writer.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace vkc {
namespace {

using ir::Type;
using ir::Value;
using Kind = Index::Atom::Kind;

constexpr int kWidestAccess = 4;

bool same_parameter(const Parameter& a, const Parameter& b) {
  if (a.index() != b.index()) return false;
  if (const Sym* size = std::get_if<Sym>(&a)) return same(*size, std::get<Sym>(b));
  if (const Real* real = std::get_if<Real>(&a)) return real->input == std::get<Real>(b).input;
  const auto &left = std::get<Reciprocal>(a), &right = std::get<Reciprocal>(b);
  return left.part == right.part && same(left.divisor, right.divisor);
}

// Neighbouring elements, and for each the positions in a batch that want it.
struct Run {
  Index start;
  std::vector<std::vector<size_t>> users;
};

std::vector<Run> find_runs(const std::vector<Index>& offsets) {
  std::vector<Run> runs;
  std::vector<bool> taken(offsets.size());
  const auto users_of = [&](const Index& start, int64_t distance) {
    std::vector<size_t> users;
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Index& other = offsets[i];
      if (!taken[i] && other.constant.hint() == start.constant.hint() + distance &&
          same_terms(other, start) && same(other.constant - start.constant, distance)) {
        users.push_back(i);
      }
    }
    return users;
  };
  for (int width = kWidestAccess; width > 0; width /= 2) {
    for (size_t first = 0; first < offsets.size(); ++first) {
      if (taken[first] || !is_multiple(offsets[first], width)) continue;
      Run run{offsets[first]};
      for (int i = 0; i < width; ++i) run.users.push_back(users_of(run.start, i));
      if (std::ranges::any_of(run.users, &std::vector<size_t>::empty)) continue;
      for (const auto& users : run.users) {
        for (const size_t user : users) taken[user] = true;
      }
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

}  // namespace

// The values of expressions at one batch of points, within one block of the kernel.
class KernelWriter::Batch {
 public:
  Batch(KernelWriter& writer, std::span<const Point> points)
      : writer_(writer), points_(points), values_(writer.kernel_.exprs.size()) {}

  const Values& operator[](ExprId id) {
    if (!values_[id].empty()) return values_[id];
    const Values& provided = writer_.provided_[id];
    if (provided.size() == 1) return values_[id] = Values(points_.size(), provided[0]);
    if (!provided.empty()) return values_[id] = provided;

    const Expr& node = writer_.kernel_.exprs[id];
    if (const auto* read = std::get_if<expr::Read>(&node.operation)) {
      return values_[id] = load(*read);
    }
    Values results;
    for (size_t point = 0; point < points_.size(); ++point) results.push_back(apply(node, point));
    return values_[id] = std::move(results);
  }

  std::vector<Index> offsets(Index offset) {
    const Index base = writer_.base_as_parameter(std::exchange(offset.constant, 0));
    std::vector<Index> results;
    results.reserve(points_.size());
    for (size_t point = 0; point < points_.size(); ++point) {
      results.push_back(base + at(offset, point));
    }
    return results;
  }

 private:
  Index at(const Index& index, size_t point) {
    return substitute(index, [&](const Index::Atom& atom) {
      if (atom.kind == Kind::Variable) return points_[point][atom.id];
      return writer_.clamped(ir::cast((*this)[atom.id][point], Type::U32), atom.size);
    });
  }

  Values load(const expr::Read& read) {
    Values results(points_.size());
    for (const Run& run : find_runs(offsets(read.offset))) {
      const Values loaded = writer_.buffers_[read.buffer].load(writer_.value(run.start),
                                                               static_cast<int>(run.users.size()));
      for (size_t i = 0; i < loaded.size(); ++i) {
        for (const size_t user : run.users[i]) results[user] = loaded[i];
      }
    }
    return results;
  }

  Value apply(const Expr& node, size_t point) {
    Values inputs;
    for (const ExprId input : node.inputs) inputs.push_back((*this)[input][point]);
    const auto& operation = node.operation;
    if (const auto* p = std::get_if<prim::Constant>(&operation)) {
      return writer_.constant(p->value, node.dtype);
    }
    if (const auto* p = std::get_if<expr::Position>(&operation)) {
      return ir::cast(writer_.value(at(p->index, point)), Type::I64);
    }
    if (const auto* p = std::get_if<expr::Within>(&operation)) {
      const Value position = writer_.value(at(p->index, point));
      return position < writer_.value(p->extent);
    }
    if (const auto* p = std::get_if<prim::Unary>(&operation)) return ir::unary(p->op, inputs[0]);
    if (const auto* p = std::get_if<prim::Binary>(&operation)) {
      return ir::binary(p->op, inputs[0], inputs[1]);
    }
    if (std::holds_alternative<prim::Where>(operation)) {
      return ir::select(inputs[0], inputs[1], inputs[2]);
    }
    if (std::holds_alternative<prim::Cast>(operation)) return ir::cast(inputs[0], node.dtype);
    throw std::logic_error("a schedule used a reduction before providing its value");
  }

  KernelWriter& writer_;
  std::span<const Point> points_;
  std::vector<Values> values_;
};

KernelWriter::KernelWriter(const std::string& name, uint32_t workgroup_size,
                           const FusedKernel& kernel, const DeviceProfile& profile)
    : kernel_(kernel),
      profile_(profile),
      builder_(name, workgroup_size, profile),
      provided_(kernel.exprs.size()) {
  for (const auto [dtype, windows] : kernel.buffers) {
    buffers_.emplace_back(builder_, dtype, windows, profile);
  }
}

ScheduledKernel KernelWriter::for_each_group(Sym count, const std::function<void(Value)>& body) {
  if (always_less_equal(count, profile_.max_groups[0])) {
    body(builder_.group_id(0));
  } else {
    const Value first_in_line = builder_.group_id(1) * builder_.group_count(0);
    const Value group = first_in_line + builder_.group_id(0);
    builder_.when(group < value(count), [&] { body(group); });
  }
  return {builder_.finish(), std::move(parameters_), count};
}

ScheduledKernel KernelWriter::for_each_invocation(Sym count,
                                                  const std::function<void(const Index&)>& body) {
  return for_each_group(ceil_div(count, builder_.workgroup_size()), [&](Value group) {
    const Value invocation = group * builder_.workgroup_size() + builder_.local_id();
    builder_.when(invocation < value(count), [&] { body(index(invocation, count)); });
  });
}

void KernelWriter::loop(Sym begin, Sym end, const std::function<void(const Index&)>& body,
                        Value first, uint32_t step) {
  if (same(begin, end)) return;
  const Value start = value(begin) + first;
  builder_.loop(start, value(end), step, [&](Value turn) { body(index(turn, end)); });
}

Value KernelWriter::parameter(Type type, Parameter source) {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameter_values_[i].type() == type && same_parameter(parameters_[i], source)) {
      return parameter_values_[i];
    }
  }
  parameters_.push_back(source);
  return parameter_values_.emplace_back(builder_.parameter(type));
}

// Slices that differ only in where they start then share a kernel. Their alignment stays visible.
Index KernelWriter::base_as_parameter(Sym base) {
  if (!base.is_constant() || base.hint() < kWidestAccess) return base;
  const Value vectors = parameter(Type::U32, floor_div(base, kWidestAccess));
  return index(vectors, INT32_MAX) * kWidestAccess + floor_mod(base, kWidestAccess);
}

Value KernelWriter::constant(const Number& number, DType dtype) {
  const Type type = ir::value_type(dtype);
  const Real* real = std::get_if<Real>(&number);
  const bool* truth = std::get_if<bool>(&number);
  const Sym integer = real ? 0 : truth ? Sym(*truth ? 1 : 0) : std::get<Sym>(number);
  if (real ? !real->is_constant() : !integer.is_constant()) {
    const Type wide = profile_.float64 ? Type::F64 : Type::F32;
    const Type passed = dtype == DType::Bool || (real && !is_floating(dtype)) ? wide : type;
    return ir::cast(parameter(passed, real ? Parameter(*real) : Parameter(integer)), dtype);
  }
  if (dtype == DType::Bool) return builder_.boolean(real ? real->hint != 0 : integer.hint() != 0);
  if (real == nullptr) return ir::cast(builder_.constant(type, integer.hint()), dtype);
  if (is_floating(dtype)) return ir::cast(builder_.constant(type, real->hint), dtype);
  const bool fits = std::abs(real->hint) < 0x1p63;
  return constant(Sym(fits ? static_cast<int64_t>(real->hint) : INT64_MIN), dtype);
}

Value KernelWriter::value(Sym size) {
  if (size.is_constant()) return builder_.u32(static_cast<uint32_t>(size.hint()));
  const auto [core, scale, offset] = split_constants(size);
  const Value scaled = parameter(Type::U32, core) * static_cast<uint32_t>(scale);
  return scaled + static_cast<uint32_t>(offset);
}

Value KernelWriter::value(const Index& index) {
  Value sum = builder_.u32(0);
  for (const auto& [atom, coefficient] : index.terms) {
    Value term = atom->kind == Kind::Computed ? Value(&builder_, atom->id) : value(atom->operand);
    if (atom->kind == Kind::Quotient) term = quotient(term, atom->size);
    if (atom->kind == Kind::Clamp) term = ir::min(term, value(atom->highest));
    sum = sum + term * value(coefficient);
  }
  return sum + value(index.constant);
}

// Drivers do this for a constant divisor themselves, and divide slowly by any other.
Value KernelWriter::quotient(Value dividend, Sym divisor) {
  if (divisor.is_constant()) return dividend / value(min(divisor, UINT32_MAX));
  const Value factors[] = {dividend + dividend,
                           parameter(Type::U32, Reciprocal{divisor, Reciprocal::Multiplier})};
  const Value scaled = builder_.emit(ir::Op::MulHigh, Type::U32, factors);
  return scaled >> parameter(Type::U32, Reciprocal{divisor, Reciprocal::Shift});
}

Index KernelWriter::index(Value value, Sym extent) {
  if (const std::optional<int64_t> known = value.known()) return *known;
  return leaf(Kind::Computed, value.id(), extent);
}

Index KernelWriter::clamped(Value value, Sym extent) {
  return index(ir::min(value, this->value(extent - 1)), extent);
}

Point KernelWriter::moved(Point point, const Variables& variables, const Index& position) const {
  Coordinates at = unflatten(position, kernel_.shape(variables));
  for (size_t i = 0; i < variables.size(); ++i) point[variables[i]] = std::move(at[i]);
  return point;
}

std::vector<Point> KernelWriter::run(const Point& point, const Variables& variables,
                                     const Index& first, int count) const {
  std::vector<Point> points;
  points.reserve(count);
  for (int i = 0; i < count; ++i) points.push_back(moved(point, variables, first + i));
  return points;
}

Values KernelWriter::evaluate(ExprId id, std::span<const Point> points) {
  return Batch(*this, points)[id];
}

void KernelWriter::write(std::span<const Point> points) {
  Batch batch(*this, points);
  std::vector<std::vector<Index>> offsets;
  for (const Write& write : kernel_.writes) {
    batch[write.value];
    if (write.condition) batch[*write.condition];
    offsets.push_back(batch.offsets(write.offset));
  }
  const Values always(points.size(), builder_.boolean(true));
  for (size_t i = 0; const Write& write : kernel_.writes) {
    store(write, offsets[i++], batch[write.value],
          write.condition ? batch[*write.condition] : always);
  }
}

void KernelWriter::store(const Write& write, const std::vector<Index>& offsets,
                         const Values& values, const Values& wanted) {
  const WindowedBuffer& buffer = buffers_[write.buffer];
  const auto put = [&](const Index& start, Values elements) {
    const Value at = value(start);
    if (write.keep_largest) return buffer.atomic_max(at, elements[0]);
    if (write.combine) {
      const Values before = buffer.load(at, static_cast<int>(elements.size()));
      for (size_t i = 0; i < elements.size(); ++i) {
        elements[i] = ir::binary(binary_form(*write.combine), before[i], elements[i]);
      }
    }
    buffer.store(at, elements);
  };
  const auto differs = [&](Value condition) { return condition.id() != wanted[0].id(); };
  if (write.keep_largest || std::ranges::any_of(wanted, differs)) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      builder_.when(wanted[i], [&] { put(offsets[i], {values[i]}); });
    }
    return;
  }
  builder_.when(wanted[0], [&] {
    for (const Run& run : find_runs(offsets)) {
      Values elements;
      for (const auto& users : run.users) elements.push_back(values[users.back()]);
      put(run.start, std::move(elements));
    }
  });
}

}  // namespace vkc
